import type { Cost } from "../../extend/Pattern.ts"
import type { ReportedQuota } from "../../internal/quotaHeaders.ts"
import { amountOf, type Demand } from "./cost.ts"
import { type LimitSettings, mainLimit } from "./options.ts"

/** What the dependency last said is left of one of its quotas. Calls that are running may not be counted in it yet. */
interface Remainder {
  readonly name: string
  /** The limit that it holds down. */
  readonly limit: string
  /** Whether each call takes 1 from it, whatever its cost. */
  readonly countsCalls: boolean
  left: number
  readonly heardAt: number
  readonly until: number
}

/** A response may list any number of quotas. */
const maxRemainders = 8
/** A wrong reset must not stop calls for days. After this long, or `per` if that is longer, a call asks again. */
const longestHoldMillis = 3_600_000

/** `input-tokens`, `input_tokens` and `inputTokens` are one name. */
const plain = (name: string): string => name.replace(/[-_]/g, "").toLowerCase()

/** The limit of the same name or, for a count of requests, the main one. */
export const limitFor = (quota: ReportedQuota, limits: ReadonlyArray<LimitSettings>): LimitSettings | undefined =>
  limits.find(({ name }) => plain(name) === plain(quota.name)) ??
  (quota.countsRequests ? limits.find(({ name }) => name === mainLimit) : undefined)

/** Holds limits down to what responses have reported, until each report's reset. */
export class ReportedQuotas {
  private remainders: Array<Remainder> = []

  /** `sentAt` is when the call that got this report was let through. */
  note(quota: ReportedQuota, limit: LimitSettings, sentAt: number, now: number): void {
    const { name, remaining: left, resetsIn = limit.per } = quota
    const known = this.remainders.find((remainder) => remainder.name === name && remainder.until > now)
    // Responses to calls that overlap come in any order, so only a later call's can show that room has come back.
    if (known && left > known.left && sentAt <= known.heardAt) return
    this.remainders = this.remainders.filter((remainder) => remainder !== known && remainder.until > now)
    const until = now + Math.min(resetsIn, Math.max(limit.per, longestHoldMillis))
    const countsCalls = plain(name) !== plain(limit.name)
    if (this.remainders.length < maxRemainders) {
      this.remainders.push({ name, limit: limit.name, countsCalls, left, heardAt: now, until })
    }
  }

  /** For a call that has succeeded: takes it from each remainder that its own response did not report. */
  deduct(cost: Cost, reported: ReadonlyArray<ReportedQuota>): void {
    for (const remainder of this.remainders) {
      if (reported.some(({ name }) => name === remainder.name)) continue
      remainder.left -= remainder.countsCalls ? 1 : amountOf(cost, remainder.limit)
    }
  }

  /** How long a call of this amount must wait, behind those that are `running` and those that are `ahead`. */
  waitFor(limit: string, amount: number, now: number, running: Demand, ahead?: Demand): number {
    let wait = 0
    for (const remainder of this.remainders) {
      if (remainder.limit !== limit) continue
      const unit = remainder.countsCalls ? undefined : limit
      const needed = (remainder.countsCalls ? 1 : amount) + running.of(unit) + (ahead?.of(unit) ?? 0)
      if (needed > remainder.left) wait = Math.max(wait, remainder.until - now)
    }
    return wait
  }

  available(limit: string, now: number, running: Demand): number {
    const current = this.remainders.filter((remainder) => remainder.limit === limit && remainder.until > now)
    return Math.min(...current.map(({ left, countsCalls }) => left - running.of(countsCalls ? undefined : limit)))
  }

  get until(): number {
    return Math.max(0, ...this.remainders.map(({ until }) => until))
  }
}
