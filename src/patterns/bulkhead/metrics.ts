import type { Metric } from "../../extend/Pattern.ts"
import type { BulkheadSnapshot } from "./Bulkhead.ts"

export const metrics: ReadonlyArray<Metric<BulkheadSnapshot>> = [
  {
    type: "gauge",
    name: "bulkhead_max_allowed_concurrent_calls",
    help: "The bulkhead's limit, fixed or adaptive. With keys, that of the busiest.",
    read: ({ limit }) => limit
  },
  {
    type: "gauge",
    name: "bulkhead_available_concurrent_calls",
    help: "Free permits. With keys, those of the busiest.",
    read: ({ available }) => available
  },
  {
    type: "gauge",
    name: "bulkhead_in_flight_calls",
    help: "Calls that hold a permit, over all keys.",
    read: ({ inFlight }) => inFlight
  },
  {
    type: "gauge",
    name: "bulkhead_queue_depth",
    help: "Calls or jobs that are waiting for their turn.",
    read: ({ queued }) => queued
  },
  {
    type: "gauge",
    name: "bulkhead_queue_capacity",
    help: "How many calls or jobs may wait.",
    read: ({ maxQueue }) => maxQueue
  },
  {
    type: "counter",
    name: "bulkhead_refused_calls_total",
    help: "Attempts that the bulkhead refused.",
    read: ({ refused }) => refused
  },
  {
    type: "counter",
    name: "bulkhead_waits_total",
    help: "Attempts that have waited in the queue.",
    read: ({ waited }) => waited
  },
  {
    type: "counter",
    name: "bulkhead_wait_seconds_total",
    help: "Time that attempts have spent in the queue.",
    read: ({ waitedMillis }) => waitedMillis / 1000
  }
]
