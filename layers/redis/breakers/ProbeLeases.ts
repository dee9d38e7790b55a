import { constVoid } from "effect/Function"
import type { Breaker } from "../core.ts"
import type { BreakerRecords } from "./BreakerRecords.ts"
import type { Decisions, SharedOpening } from "./Decisions.ts"
import type { OperationResult, ProbeResults } from "./script.ts"

/** A probe slot that this replica has asked for, and holds or may hold. */
export interface Lease {
  readonly opening: SharedOpening
  readonly token: string
  /** When the probe times out. The lease is not renewed past it. */
  readonly timesOutAt: number
  renewedAt: number
  /** Set once the probe has ended. There is no tally if it never ran, or its outcome does not count. */
  result: { readonly tally: ProbeResults | undefined } | undefined
  sending: boolean
}

/** A slot of a process that has died comes free after this, however long a probe may run. */
const leaseMillis = 5_000

/** Takes probe slots from Redis, renews them while the probes run, and reports how each probe ended. */
export class ProbeLeases {
  private readonly breaker: Breaker
  private readonly records: BreakerRecords
  private readonly decisions: Decisions
  private readonly replica: string
  private readonly held = new Set<Lease>()
  private asked = 0

  constructor(breaker: Breaker, records: BreakerRecords, decisions: Decisions, replica: string) {
    this.breaker = breaker
    this.records = records
    this.decisions = decisions
    this.replica = replica
  }

  /** The caller must `end` the lease. If no reply comes, Redis may still have granted it, so it counts as held. */
  acquire(
    opening: SharedOpening,
    probeTimeout: number,
    onResult: (result: OperationResult["result"] | undefined) => void
  ): Lease {
    const { probes: slots } = this.breaker.settings
    const now = this.records.store.now()
    const token = `${this.replica}/${this.asked++}`
    const lease: Lease = {
      opening,
      token,
      timesOutAt: now + probeTimeout,
      renewedAt: now,
      result: undefined,
      sending: true
    }
    const operation = { op: "probe", id: opening.decision.id, token, lease: this.lengthOf(lease), slots } as const
    opening.leaseRequests++
    this.held.add(lease)
    this.records.submit(opening.key, operation, (answer) => {
      opening.leaseRequests--
      lease.sending = false
      if (answer && answer.result !== "done") this.held.delete(lease)
      if (answer?.result === "stale") this.decisions.drop(opening)
      // The replica that reported the last probe may have died before it evaluated the round, so this one does.
      if (answer?.result === "busy" && answer.tally) this.decisions.evaluateProbes(opening, answer.tally)
      this.report(lease)
      onResult(answer?.result)
    })
    return lease
  }

  end(lease: Lease, tally: ProbeResults | undefined): void {
    lease.result = { tally }
    this.report(lease)
  }

  /** Renews the leases of running probes, and repeats the reports that Redis has not answered. */
  sync(): void {
    const now = this.records.store.now()
    for (const lease of this.held) {
      const { opening, token } = lease
      if (this.decisions.openings.get(opening.key) !== opening) this.held.delete(lease)
      else if (lease.result) this.report(lease)
      else if (now >= lease.renewedAt + leaseMillis / 3 && now < lease.timesOutAt) {
        lease.renewedAt = now
        this.records.submit(
          opening.key,
          { op: "renew", id: opening.decision.id, token, lease: this.lengthOf(lease) },
          constVoid
        )
      }
    }
  }

  private lengthOf({ renewedAt, timesOutAt }: Lease): number {
    return Math.ceil(Math.min(leaseMillis, timesOutAt - renewedAt))
  }

  /** Safe to repeat: Redis ends the lease at the first report, and ignores the rest. */
  private report(lease: Lease): void {
    const { opening, token, result } = lease
    if (!result || lease.sending || !this.held.has(lease)) return
    lease.sending = true
    this.records.submit(
      opening.key,
      { op: "report", id: opening.decision.id, token, tally: result.tally },
      (answer) => {
        lease.sending = false
        if (answer) this.held.delete(lease)
        if (answer?.tally) this.decisions.evaluateProbes(opening, answer.tally)
      }
    )
  }
}
