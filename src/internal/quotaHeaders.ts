// What a response says of the quotas that it was counted against.
import { waitInHeaders } from "../../schedules/internal/reader/hints.ts"
import type { HeaderLookup } from "../../schedules/internal/reader/Reading.ts"

export interface ReportedQuota {
  /** `"requests"`, `"tokens"`, `"input-tokens"`, `"output-tokens"`, or the name that a `RateLimit` header gives it. */
  readonly name: string
  /** Whether each request takes one from it. */
  readonly countsRequests: boolean
  readonly remaining: number
  readonly limit: number | undefined
  /** Milliseconds until it has more room, which for some providers means until it is full again. */
  readonly resetsIn: number | undefined
}

/** Undefined for anything but a plain number of 0 or more, such as the -1 that stands for "unknown". */
const amountIn = (text: string | undefined): number | undefined =>
  text !== undefined && /^\s*\d{1,15}(\.\d+)?\s*$/.test(text) ? Number(text) : undefined

const unitMillis: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1_000, ms: 1 }

/** No wait is as long as this many seconds (31 years), so a larger number is a date. Likewise in milliseconds. */
const epochSeconds = 1e9
const epochMillis = 1e12
/** `Date` is in whole seconds and takes time to arrive. Only a greater difference shows that the clocks disagree. */
const skewMillis = 5_000

/** The server's time, so that a clock of ours that is wrong does not stretch a wait. */
const serverTime = (header: HeaderLookup, now: () => number): number => {
  const [ours, theirs] = [now(), Date.parse(header("date") ?? "")]
  return Math.abs(ours - theirs) > skewMillis ? theirs : ours
}

/** Seconds, a Go duration such as `6m0s`, a Unix time, or an RFC 3339 date. */
const resetIn = (written: string | undefined, header: HeaderLookup, now: () => number): number | undefined => {
  const text = written?.trim() ?? ""
  if (/^(\d+(\.\d+)?(ms|[hms]))+$/.test(text)) {
    const parts = [...text.matchAll(/([\d.]+)(ms|[hms])/g)]
    return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (unitMillis[unit] ?? 0), 0)
  }
  const amount = amountIn(text)
  if (amount !== undefined && amount < epochSeconds) return amount * 1_000
  const date = /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : Number.NaN
  const at = amount === undefined ? date : amount < epochMillis ? amount * 1_000 : amount
  return Number.isNaN(at) ? undefined : Math.max(0, at - serverTime(header, now))
}

type Field = "remaining" | "limit" | "reset" | "reset-after"

const kinds = ["requests", "tokens", "input-tokens", "output-tokens"]

/** Quotas that have a header for each field: OpenAI's, Anthropic's, GitHub's and Discord's, and early IETF drafts'. */
const families = [
  ...kinds.slice(0, 2).map((name) => [name, `x-ratelimit-*-${name}`] as const),
  ...kinds.map((name) => [name, `anthropic-ratelimit-${name}-*`] as const),
  ...["x-ratelimit-*", "x-rate-limit-*", "ratelimit-*"].map((template) => ["requests", template] as const)
].map(([name, template]) => {
  const headerOf = (field: Field): string => template.replace("*", field)
  return { name, headerOf, remainingHeader: headerOf("remaining") }
})

/** The members of a structured list, each with its parameters, by name. */
const membersOf = (list: string | undefined): Map<string, Record<string, string>> => {
  const members = list?.match(/(?:"(?:[^"\\]|\\.)*"|[^",])+/g) ?? []
  const unquoted = (text: string): string => text.trim().replace(/^"|"$/g, "")
  return new Map(
    members.map((member) => {
      const [name = "", ...parameters] = member.match(/(?:"(?:[^"\\]|\\.)*"|[^";])+/g) ?? []
      return [unquoted(name), Object.fromEntries(parameters.map((pair) => pair.split("=", 2).map(unquoted)))]
    })
  )
}

/** `RateLimit: "name";r=50;t=30` with `RateLimit-Policy`, or draft 7's `RateLimit: limit=100, remaining=50, reset=30`. */
const inRateLimitHeader = (text: string, header: HeaderLookup): Array<ReportedQuota> => {
  const field = (name: string) => new RegExp(`(?:^|,)\\s*${name}=([^,;]*)`).exec(text)?.[1]
  const policies = membersOf(header("ratelimit-policy"))
  const early = { r: field("remaining"), t: field("reset"), q: field("limit") }
  const members: Iterable<readonly [string, Record<string, string | undefined>]> =
    early.r === undefined ? membersOf(text) : [["requests", early]]
  return [...members].flatMap(([name, parameters]) => {
    const { r, t, q, qu = "requests" }: typeof parameters = { ...policies.get(name), ...parameters }
    const [remaining, seconds] = [amountIn(r), amountIn(t)]
    if (remaining === undefined || qu === "concurrent-requests") return []
    const countsRequests = /^requests?$/.test(qu)
    return { name, countsRequests, remaining, limit: amountIn(q), resetsIn: seconds && seconds * 1_000 }
  })
}

/** `now` gives wall-clock milliseconds. A malformed header reports nothing. */
export const quotasInHeaders = (header: HeaderLookup, now: () => number): ReadonlyArray<ReportedQuota> => {
  const structured = header("ratelimit")
  const quotas = structured === undefined ? [] : inRateLimitHeader(structured, header)
  for (const { name, headerOf, remainingHeader } of families) {
    const remaining = amountIn(header(remainingHeader))
    if (remaining === undefined) continue
    const resetsIn = resetIn(header(headerOf("reset-after")) ?? header(headerOf("reset")), header, now)
    const limit = amountIn(header(headerOf("limit"))?.split(/[,;]/)[0])
    quotas.push({ name, countsRequests: name === "requests", remaining, limit, resetsIn })
  }
  // `Retry-After` has the last word on when a quota that is spent has room again.
  const wait = quotas.some(({ remaining }) => remaining === 0) ? waitInHeaders(header, now) : undefined
  return wait === undefined ? quotas : quotas.map((quota) => (quota.remaining ? quota : { ...quota, resetsIn: wait }))
}
