import type { Metric } from "../../extend/Pattern.ts"
import type { RateLimitSnapshot } from "./snapshot.ts"

export const metrics: ReadonlyArray<Metric<RateLimitSnapshot>> = [
  {
    type: "gauge",
    name: "ratelimiter_available_permissions",
    help: "Calls that could start now. With keys, the least.",
    read: ({ available }) => available
  },
  {
    type: "gauge",
    name: "ratelimiter_waiting_threads",
    help: "Calls that are waiting for their turn.",
    read: ({ waiting }) => waiting
  },
  {
    type: "counter",
    name: "ratelimiter_calls_total",
    help: "Attempts that the rate limit let through or refused.",
    by: "kind",
    read: ({ permitted, refused }) => ({ permitted, refused })
  }
]
