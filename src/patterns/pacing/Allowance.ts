// How many more calls the dependency's quota headers leave room for.
import type { ReportedQuota } from "../../internal/quotaHeaders.ts"

interface Report {
  /** In calls. A quota of something else, such as tokens, allows any number until it is spent. */
  readonly remaining: number
  readonly afterReset: number
  readonly resetsAt: number
  readonly heardAt: number
  /** The longest wait for a reset that it has named, which is about the length of its window. */
  readonly span: number
  /** Whether the call took longer than that. Most calls in flight then belong to windows that have passed. */
  readonly stale: boolean
}

/** The dependency chooses the names, so their number needs a bound. */
const maxQuotas = 16
const second = 1_000

export class Allowance {
  private readonly reports = new Map<string, Report>()

  /** Takes note of the answer to a call that was sent at `sentAt`. */
  hear(quotas: ReadonlyArray<ReportedQuota>, sentAt: number, now: number): void {
    for (const quota of quotas) this.update(quota, sentAt, now)
    // Many SDKs show headers only on an error, so no later report may ever come.
    for (const [name, { resetsAt, heardAt }] of this.reports) {
      if (resetsAt <= sentAt && heardAt < now) this.reports.delete(name)
    }
  }

  private update(
    { name, countsRequests, remaining, limit, resetsIn }: ReportedQuota,
    sentAt: number,
    now: number
  ): void {
    const last = this.reports.get(name)
    if (resetsIn === undefined || (last === undefined && this.reports.size >= maxQuotas)) return
    const calls = countsRequests || remaining === 0 ? Math.floor(remaining) : Number.POSITIVE_INFINITY
    // Answers overtake one another. Only a call sent after the last report came can show that there is more room.
    if (last && calls >= last.remaining && sentAt < last.heardAt) return
    // Whole seconds have been rounded up, so of the times given for one window the earliest is nearest the truth.
    const rounded = resetsIn % second === 0
    const given = (rounded ? sentAt : now) + resetsIn
    const sameWindow = rounded && last && calls < last.remaining && Math.abs(given - last.resetsAt) < second
    const span = Math.max(resetsIn, last?.span ?? 0)
    this.reports.set(name, {
      remaining: calls,
      afterReset: Math.max(1, calls + 1, countsRequests ? (limit ?? last?.afterReset ?? 0) : Number.POSITIVE_INFINITY),
      resetsAt: sameWindow && last.resetsAt > now ? Math.min(given, last.resetsAt) : given,
      heardAt: now,
      span,
      stale: now - sentAt > span
    })
  }

  /** When there is room beside the calls in flight. Infinity if only their answers can tell. */
  roomAt(inFlight: number): number {
    let at = Number.NEGATIVE_INFINITY
    for (const { remaining, afterReset, resetsAt, stale } of this.reports.values()) {
      if (!stale && inFlight >= remaining)
        at = Math.max(at, inFlight < afterReset ? resetsAt : Number.POSITIVE_INFINITY)
    }
    return at
  }
}
