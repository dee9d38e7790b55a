// The metrics of what is not a policy.
import type { Pattern } from "../../../src/extend/index.ts"
import type { Components } from "../watch/readings.ts"

/** Its settings are the prefix. */
type Metric<Reading> = Pattern.Metric<Reading, string>

const counter = <Reading>(name: string, help: string, read: Metric<Reading>["read"]): Metric<Reading> => ({
  type: "counter",
  name,
  help,
  by: "kind",
  read
})

const gauge = <Reading>(
  name: string,
  help: string,
  read: Metric<Reading>["read"],
  combine?: (a: number, b: number) => number
): Metric<Reading> => ({ type: "gauge", name, help, read, ...(combine && { combine }) })

type WorkQueue = Components["WorkQueue"]

/** Prometheus's linter objects to a gauge that ends in _count, so only those who ask for Resilience4j's names get these. */
const resilience4jOnly = (name: string, help: string, read: (queue: WorkQueue) => number): Metric<WorkQueue> =>
  gauge(name, help, (queue, prefix) => (prefix === "resilience4j" ? read(queue) : undefined))

export const componentMetrics: { readonly [Kind in keyof Components]: ReadonlyArray<Metric<Components[Kind]>> } = {
  // A work queue is Resilience4j's thread-pool bulkhead, and has its names.
  WorkQueue: [
    gauge("bulkhead_queue_depth", "Calls or jobs that are waiting for their turn.", (q) => q.queued),
    gauge("bulkhead_queue_capacity", "How many calls or jobs may wait.", (q) => q.capacity),
    gauge("bulkhead_thread_pool_size", "The work queue's workers.", (q) => q.workers),
    gauge("workqueue_running_jobs", "Jobs that are running.", (q) => q.running),
    counter("workqueue_jobs_total", "Jobs, by how they ended.", ({ succeeded, failed, cancelled, refused }) => ({
      successful: succeeded,
      failed,
      cancelled,
      refused
    })),
    resilience4jOnly("bulkhead_active_thread_count", "Workers that are busy.", (q) => q.running),
    resilience4jOnly("bulkhead_available_thread_count", "Workers that are free.", (q) => q.workers - q.running),
    resilience4jOnly("bulkhead_core_thread_pool_size", "Workers.", (q) => q.workers),
    resilience4jOnly("bulkhead_max_thread_pool_size", "Workers.", (q) => q.workers)
  ],
  Outbox: [
    gauge("outbox_depth", "Writes that are waiting to be delivered.", (o) => o.depth, Math.max),
    gauge("outbox_capacity", "How many writes the outbox may hold.", (o) => o.capacity, Math.max),
    gauge(
      "outbox_oldest_age_seconds",
      "How long the oldest write has waited.",
      (o) => o.oldestAgeMillis / 1000,
      Math.max
    ),
    gauge("outbox_dead_letters", "Writes that were rejected, or have used up their attempts.", (o) => o.dead, Math.max),
    counter(
      "outbox_writes_total",
      "Writes that this process accepted, delivered or refused.",
      ({ accepted, delivered, refused }) => ({ accepted, delivered, refused })
    )
  ],
  Redis: [
    gauge(
      "redis_sharing",
      "1 while state is shared through Redis, and 0 while it is away.",
      (r) => +r.sharing,
      Math.min
    ),
    counter("redis_commands_total", "Calls to Redis.", (r) => r.commands),
    counter("redis_failures_total", "Calls to Redis that failed or timed out.", (r) => r.failures),
    counter("redis_local_decisions_total", "Decisions made without Redis.", (r) => r.localDecisions)
  ],
  Configuration: [
    gauge("config_valid", "0 while the file's latest update is refused.", (c) => +c.valid, Math.min),
    counter("config_updates_total", "Updates of the file.", ({ applied, rejected }) => ({ applied, rejected }))
  ]
}
