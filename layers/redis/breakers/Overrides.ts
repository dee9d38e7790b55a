import type { Breaker, Machine } from "../core.ts"
import { type BreakerRecords, type Changes, everyKey, type Target } from "./BreakerRecords.ts"
import { keptFor, maxCircuits, type OperationResult, type Override } from "./script.ts"

/** An override of this replica's that Redis has not confirmed. */
interface Unconfirmed {
  readonly mode: Machine.Mode
  /** On this replica's clock. */
  readonly setAt: number
  sending: boolean
}

/** Carries an operator's `forceOpen`, `disable`, `metricsOnly` and `reset` to every replica. The latest wins. */
export class Overrides {
  private readonly breaker: Breaker
  private readonly records: BreakerRecords
  private readonly onApplied: (target: Target) => void
  private readonly startedAt: number
  /** `startedAt` on Redis's clock, known after Redis's first reply. */
  private startedInRedis: number | undefined = undefined
  /** The overrides that this replica has applied. It puts them back if Redis loses them. */
  private readonly applied = new Map<Target, Override>()
  private readonly unconfirmed = new Map<Target, Unconfirmed>()
  private readonly restoring = new Set<Override>()

  constructor(breaker: Breaker, records: BreakerRecords, onApplied: (target: Target) => void) {
    this.breaker = breaker
    this.records = records
    this.onApplied = onApplied
    this.startedAt = records.store.now()
  }

  /** Shares an override that the local breaker has already applied. */
  set(target: Target, mode: Machine.Mode): void {
    if (target === everyKey) this.unconfirmed.clear()
    this.supersede(target)
    if (this.unconfirmed.size >= maxCircuits && !this.unconfirmed.has(target)) return
    const override = { mode, setAt: this.records.store.now(), sending: false }
    this.unconfirmed.set(target, override)
    this.send(target, override, undefined)
  }

  /** Whether what Redis says of this key is about to be replaced by an override of ours. */
  isPending(target: Target): boolean {
    return this.unconfirmed.has(everyKey) || this.unconfirmed.has(target)
  }

  /** Sends the overrides that were set while Redis was away, with their original times, and forgets expired ones. */
  sync(): void {
    const { store } = this.records
    for (const [target, override] of this.unconfirmed) {
      if (!override.sending) this.send(target, override, Math.floor(store.toRedisTime(override.setAt)))
    }
    const modeOfAllKeys = this.applied.get(everyKey)?.mode ?? "Closed"
    const horizon = store.toRedisTime(store.now()) - keptFor.order
    for (const [target, { mode, at }] of this.applied) {
      if (target !== everyKey && mode === modeOfAllKeys && at < horizon) this.applied.delete(target)
    }
  }

  applyChanges({ all, circuits, complete, now }: Changes): void {
    // The estimate of Redis's clock can be late by a round trip, but this breaker started before the reply.
    this.startedInRedis ??= Math.min(this.records.store.toRedisTime(this.startedAt), Math.floor(now))
    if (all) this.apply(everyKey, all)
    for (const [key, { order: override }] of circuits) if (override) this.apply(key, override)
    if (!complete) return
    for (const [target, override] of this.applied) {
      const stored = target === everyKey ? all : circuits.get(target)?.order
      if (stored === undefined || stored.at < override.at) this.restore(target, override)
    }
  }

  private apply(target: Target, override: Override): void {
    const { breaker, records, applied } = this
    const latest = Math.max(applied.get(target)?.at ?? 0, applied.get(everyKey)?.at ?? 0)
    if (this.isPending(target) || override.at <= latest) return
    this.supersede(target)
    applied.set(target, override)
    if (target !== everyKey) breaker.setKeyMode(target, override.mode, "Shared", records.store)
    // A reset from before this breaker existed has nothing to undo, and must not override its `initialState`.
    else if (override.mode !== "Closed" || override.at >= (this.startedInRedis ?? 0)) {
      breaker.setMode(override.mode, "Shared", records.store)
      for (const [key, { mode }] of this.unconfirmed) breaker.setKeyMode(key as string, mode, "Shared", records.store)
    }
  }

  private supersede(target: Target): void {
    if (target === everyKey) this.applied.clear()
    else this.applied.delete(target)
    this.onApplied(target)
  }

  private send(target: Target, override: Unconfirmed, at: number | undefined): void {
    const { mode } = override
    const confirm = (answer: OperationResult): void => {
      if (this.unconfirmed.get(target) !== override) return
      this.unconfirmed.delete(target)
      if (answer.result === "done") this.applied.set(target, { mode, at: answer.at as number })
      if (answer.result !== "stale") return
      // Redis has a later override. Forgetting ours and reading every record again applies it here.
      this.applied.clear()
      this.records.rereadAll()
    }
    const stopSending = (): void => {
      override.sending = false
    }
    override.sending = true
    this.records.submit(target, { op: "order", mode, at }, stopSending, confirm)
  }

  private restore(target: Target, override: Override): void {
    if (this.restoring.has(override)) return
    this.restoring.add(override)
    this.records.submit(target, { op: "order", ...override }, (answer) => {
      this.restoring.delete(override)
      if (answer === undefined) this.records.rereadAll()
      else if (answer.result === "full") this.applied.delete(target)
    })
  }
}
