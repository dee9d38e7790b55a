// The metrics of what is not a policy.
import type { Components, LooseTally } from "../watch/readings.ts"
import { type Definition, definersFor } from "./definitions.ts"
import { deadlinesExceeded, fallbacks, queueCapacity, queueDepth, timeLimiterCalls } from "./policies.ts"

type Metrics<Reading> = (prefix: string) => ReadonlyArray<Definition<Reading>>

/** A work queue is Resilience4j's thread-pool bulkhead, and has its names. */
const workQueue: Metrics<Components["WorkQueue"]> = (prefix) => {
  const { counter, gauge } = definersFor<Components["WorkQueue"]>()
  // Prometheus's linter objects to a gauge that ends in _count, so only those who ask for Resilience4j's names get these.
  const resilience4jOnly = [
    gauge("bulkhead_active_thread_count", "Workers that are busy.", (q) => q.running),
    gauge("bulkhead_available_thread_count", "Workers that are free.", (q) => q.workers - q.running),
    gauge("bulkhead_core_thread_pool_size", "Workers.", (q) => q.workers),
    gauge("bulkhead_max_thread_pool_size", "Workers.", (q) => q.workers)
  ]
  return [
    gauge(...queueDepth, (q) => q.queued),
    gauge(...queueCapacity, (q) => q.capacity),
    gauge("bulkhead_thread_pool_size", "The work queue's workers.", (q) => q.workers),
    gauge("workqueue_running_jobs", "Jobs that are running.", (q) => q.running),
    counter("workqueue_jobs_total", "Jobs, by how they ended.", [
      "kind",
      {
        successful: (q) => q.succeeded,
        failed: (q) => q.failed,
        cancelled: (q) => q.cancelled,
        refused: (q) => q.refused
      }
    ]),
    ...(prefix === "resilience4j" ? resilience4jOnly : [])
  ].flat()
}

const outbox: Metrics<Components["Outbox"]> = () => {
  const { counter, gauge } = definersFor<Components["Outbox"]>()
  return [
    gauge("outbox_depth", "Writes that are waiting to be delivered.", (o) => o.depth, Math.max),
    gauge("outbox_capacity", "How many writes the outbox may hold.", (o) => o.capacity, Math.max),
    gauge(
      "outbox_oldest_age_seconds",
      "How long the oldest write has waited.",
      (o) => o.oldestAgeMillis / 1000,
      Math.max
    ),
    gauge("outbox_dead_letters", "Writes that were rejected, or have used up their attempts.", (o) => o.dead, Math.max),
    counter("outbox_writes_total", "Writes that this process accepted, delivered or refused.", [
      "kind",
      { accepted: (o) => o.accepted, delivered: (o) => o.delivered, refused: (o) => o.refused }
    ])
  ].flat()
}

const redis: Metrics<Components["Redis"]> = () => {
  const { counter, gauge } = definersFor<Components["Redis"]>()
  return [
    gauge(
      "redis_sharing",
      "1 while state is shared through Redis, and 0 while it is away.",
      (r) => Number(r.sharing),
      Math.min
    ),
    counter("redis_commands_total", "Calls to Redis.", (r) => r.commands),
    counter("redis_failures_total", "Calls to Redis that failed or timed out.", (r) => r.failures),
    counter("redis_local_decisions_total", "Decisions made without Redis.", (r) => r.localDecisions)
  ].flat()
}

const configuration: Metrics<Components["Configuration"]> = () => {
  const { counter, gauge } = definersFor<Components["Configuration"]>()
  return [
    gauge("config_valid", "0 while the file's latest update stands refused.", (c) => Number(c.valid), Math.min),
    counter("config_updates_total", "Updates of the file.", [
      "kind",
      { applied: (c) => c.applied, rejected: (c) => c.rejected }
    ])
  ].flat()
}

export const componentMetrics: { readonly [Kind in keyof Components]: Metrics<Components[Kind]> } = {
  WorkQueue: workQueue,
  Outbox: outbox,
  Redis: redis,
  Configuration: configuration
}

export const looseMetrics = (): ReadonlyArray<Definition<LooseTally>> => {
  const { counter } = definersFor<LooseTally>()
  return [
    counter(...timeLimiterCalls, ["kind", { timeout: (tally) => tally.TimedOut }]),
    counter(...deadlinesExceeded, (tally) => tally.DeadlineExceeded),
    counter(...fallbacks, (tally) => tally.FellBack)
  ].flat()
}
