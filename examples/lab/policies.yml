# yaml-language-server: $schema=../../assets/policies.schema.json
# The lab reads this file at start-up, and again whenever it is saved. Try a timeout of 100ms while it runs.
resilience:
  risk:
    timeout: 800ms
    bulkhead:
      # A case that cannot be scored soon goes to manual review, so it need not wait the default of three timeouts.
      maxWait: 100ms
      # Above the guard's floor: when this process is short of CPU, the guard should shed, and not this limit.
      minLimit: 100
    circuitBreaker:
      # Every call that is let through to a hung service waits out the timeout. This one is short, so probes are enough.
      trickle: 0
    expected: []
