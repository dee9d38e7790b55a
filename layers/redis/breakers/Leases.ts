import { constVoid } from "effect/Function"
import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import type { Board } from "./Board.ts"
import type { Answer, Tally } from "./script.ts"
import type { Outage, Verdicts } from "./Verdicts.ts"

/** A probe slot that this replica has asked for, and holds or may hold. */
export interface Lease {
  readonly outage: Outage
  readonly token: string
  /** A probe that is still running then has timed out, and its lease is left to end. */
  readonly timesOutAt: number
  renewedAt: number
  /** How the probe went, once it has ended. No tally means that it has no verdict. */
  result: { readonly tally: Tally | undefined } | undefined
  sending: boolean
}

/** A slot of a process that has died comes free after this, however long a probe may run. */
const leaseMillis = 5_000

/** Takes probe slots from Redis, keeps them while the probes run, and sees that Redis hears how each ended. */
export class Leases {
  private readonly breaker: Breaker
  private readonly board: Board
  private readonly verdicts: Verdicts
  private readonly replica: string
  private readonly held = new Set<Lease>()
  private asked = 0

  constructor(breaker: Breaker, board: Board, verdicts: Verdicts, replica: string) {
    this.breaker = breaker
    this.board = board
    this.verdicts = verdicts
    this.replica = replica
  }

  /** The lease must be ended, whatever the result. With no result Redis may have granted it, so it counts as held. */
  ask(outage: Outage, probeTimeout: number, onResult: (result: Answer["result"] | undefined) => void): Lease {
    const { probes: slots } = this.breaker.settings
    const now = this.board.link.now()
    const token = `${this.replica}/${this.asked++}`
    const lease: Lease = {
      outage,
      token,
      timesOutAt: now + probeTimeout,
      renewedAt: now,
      result: undefined,
      sending: true
    }
    const operation = { op: "probe", id: outage.verdict.id, token, lease: this.lengthOf(lease), slots } as const
    outage.asking++
    this.held.add(lease)
    this.board.post(outage.key, operation, (answer) => {
      outage.asking--
      lease.sending = false
      if (answer && answer.result !== "done") this.held.delete(lease)
      if (answer?.result === "stale") this.verdicts.drop(outage)
      // Whoever reported the last probe may have died before it could say what they came to.
      if (answer?.result === "busy" && answer.tally) this.verdicts.judge(outage, answer.tally)
      this.report(lease)
      onResult(answer?.result)
    })
    return lease
  }

  end(lease: Lease, tally: Tally | undefined): void {
    lease.result = { tally }
    this.report(lease)
  }

  /** Renews the leases of running probes, and repeats the reports that Redis has not answered. */
  catchUp(): void {
    const now = this.board.link.now()
    for (const lease of this.held) {
      const { outage, token } = lease
      if (this.verdicts.outages.get(outage.key) !== outage) this.held.delete(lease)
      else if (lease.result) this.report(lease)
      else if (now >= lease.renewedAt + leaseMillis / 3 && now < lease.timesOutAt) {
        lease.renewedAt = now
        this.board.post(
          outage.key,
          { op: "renew", id: outage.verdict.id, token, lease: this.lengthOf(lease) },
          constVoid
        )
      }
    }
  }

  private lengthOf({ renewedAt, timesOutAt }: Lease): number {
    return Math.ceil(Math.min(leaseMillis, timesOutAt - renewedAt))
  }

  /** Saying it twice does no harm, since the first report ends the lease. */
  private report(lease: Lease): void {
    const { outage, token, result } = lease
    if (!result || lease.sending || !this.held.has(lease)) return
    lease.sending = true
    this.board.post(outage.key, { op: "report", id: outage.verdict.id, token, tally: result.tally }, (answer) => {
      lease.sending = false
      if (answer) this.held.delete(lease)
      if (answer?.tally) this.verdicts.judge(outage, answer.tally)
    })
  }
}
