// Servers' quotas, as functions of virtual time.
export interface Verdict {
  readonly accepted: boolean
  readonly remaining: number
  /** Until one call would be accepted, and until the quota is whole again. */
  readonly nextIn: number
  readonly wholeIn: number
}

/** `perSecond` is the quota in force now. */
export type Quota = (now: number, perSecond: number) => Verdict

export const fixedWindow = (span: number, phase = 0): Quota => {
  let [window, used] = [Number.NaN, 0]
  return (now, perSecond) => {
    const current = Math.floor((now + phase * span) / span)
    if (current !== window) [window, used] = [current, 0]
    const limit = (perSecond * span) / 1_000
    const accepted = used < limit
    if (accepted) used++
    const wait = (window + 1 - phase) * span - now
    return { accepted, remaining: Math.max(0, limit - used), nextIn: wait, wholeIn: wait }
  }
}

export const slidingWindow = (span: number): Quota => {
  const times: Array<number> = []
  let oldest = 0
  return (now, perSecond) => {
    while ((times[oldest] ?? now) <= now - span) oldest++
    const remaining = (perSecond * span) / 1_000 - (times.length - oldest)
    if (remaining > 0) times.push(now)
    const wait = (times[oldest] ?? now) + span - now
    return { accepted: remaining > 0, remaining: Math.max(0, remaining - 1), nextIn: wait, wholeIn: wait }
  }
}

/** It holds `span` milliseconds' worth of calls. */
export const bucket = (span: number): Quota => {
  let [tokens, last] = [Number.POSITIVE_INFINITY, 0]
  return (now, perSecond) => {
    const rate = perSecond / 1_000
    tokens = Math.min(rate * span, tokens + (now - last) * rate)
    last = now
    const accepted = tokens >= 1
    if (accepted) tokens--
    return { accepted, remaining: Math.floor(tokens), nextIn: (1 - tokens) / rate, wholeIn: span - tokens / rate }
  }
}

type Hints = (verdict: Verdict, limit: number, now: number) => Record<string, string>

const seconds = (millis: number): number => Math.ceil(millis / 1_000)

const retryAfter: Hints = ({ accepted, nextIn }) => (accepted ? {} : { "retry-after": `${seconds(nextIn)}` })

/** What a server says of its quota. */
export const hints = {
  nothing: () => ({}),
  "Retry-After": retryAfter,
  RateLimit: (verdict, limit, now) => ({
    ...retryAfter(verdict, limit, now),
    ratelimit: `"q";r=${verdict.remaining};t=${seconds(verdict.wholeIn)}`,
    "ratelimit-policy": `"q";q=${limit}`
  }),
  OpenAI: ({ accepted, remaining, nextIn, wholeIn }, limit) => ({
    ...(accepted ? {} : { "retry-after-ms": `${Math.ceil(nextIn)}` }),
    "x-ratelimit-limit-requests": `${limit}`,
    "x-ratelimit-remaining-requests": `${remaining}`,
    "x-ratelimit-reset-requests": `${Math.ceil(wholeIn)}ms`
  })
} satisfies Record<string, Hints>
