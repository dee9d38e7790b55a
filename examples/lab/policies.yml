# yaml-language-server: $schema=../../assets/policies.schema.json
# The lab reads this file at start-up, and again whenever it is saved. Try a timeout of 100ms while it runs.
resilience:
  risk:
    timeout: 800ms
    expected: []
