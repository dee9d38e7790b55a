import * as Record from "effect/Record"
import type { Metric } from "../../extend/Pattern.ts"
import type { BreakerSettings } from "./options.ts"
import type { BreakerSnapshot } from "./snapshot.ts"

const states = {
  closed: "Closed",
  open: "Open",
  half_open: "HalfOpen",
  forced_open: "ForcedOpen",
  disabled: "Disabled",
  metrics_only: "MetricsOnly"
} as const

/** As Resilience4j gives a rate. */
const percent = (rate: number | undefined): number => (rate === undefined ? -1 : rate * 100)

export const metrics: ReadonlyArray<Metric<BreakerSnapshot, BreakerSettings>> = [
  {
    type: "gauge",
    name: "circuitbreaker_state",
    help: "1 for the breaker's state, and 0 for the others. With keys, the worst among them.",
    by: "state",
    read: (breaker) => Record.map(states, (state) => Number(breaker.state === state)),
    combine: Math.max
  },
  {
    type: "gauge",
    name: "circuitbreaker_keys",
    help: "Keys whose breaker is in each state.",
    by: "state",
    read: ({ keys }) => Record.map(states, (state) => keys[state])
  },
  {
    type: "counter",
    name: "circuitbreaker_not_permitted_calls_total",
    help: "Calls that the breaker refused.",
    labels: { kind: "not_permitted" },
    read: ({ refused }) => refused
  },
  {
    type: "gauge",
    name: "circuitbreaker_buffered_calls",
    help: "Calls in the breaker's window.",
    by: "kind",
    read: ({ window }) => ({ successful: window.calls - window.failed, failed: window.failed })
  },
  {
    type: "gauge",
    name: "circuitbreaker_slow_calls",
    help: "Slow calls in the breaker's window.",
    by: "kind",
    read: ({ window }) => ({ successful: window.slow - window.slowFailed, failed: window.slowFailed })
  },
  {
    type: "gauge",
    name: "circuitbreaker_failure_rate",
    help: "Percent of the window that failed, or -1 with too few calls.",
    read: ({ failureRate }) => percent(failureRate),
    combine: Math.max
  },
  {
    type: "gauge",
    name: "circuitbreaker_slow_call_rate",
    help: "Percent of the window that was slow, or -1 with too few calls.",
    read: ({ slowCallRate }) => percent(slowCallRate),
    combine: Math.max
  },
  {
    type: "gauge",
    name: "circuitbreaker_failure_rate_threshold",
    help: "The failure rate that opens the breaker, in percent.",
    read: (_, { window, failureRate }) => percent(window.consecutive === undefined ? failureRate : 1),
    combine: Math.max
  },
  {
    type: "gauge",
    name: "circuitbreaker_slow_call_rate_threshold",
    help: "The slow-call rate that opens the breaker, in percent, or -1 for none.",
    read: (_, { slowCall }) => percent(slowCall?.rate),
    combine: Math.max
  }
]
