// Settings that are valid, and go wrong in production.

import { type Settings, valueAt } from "../../layers/config/internals.ts"
import { defaultSlowCall } from "../../layers/config/resilience4j/options.ts"
import type { Written } from "../../src/extend/Options.ts"
import { admittedRate, admittedWithin, inFlight, type Traffic, worstCase } from "./analysis.ts"
import { amount, counted, time } from "./units.ts"

export interface Subject {
  readonly settings: Settings
  /** The options that were set, without defaults. */
  readonly written: Written
  /** Whether it comes from Resilience4j sections. */
  readonly migrated: boolean
  readonly traffic: Traffic
}

interface Advice {
  /** The option to change. */
  readonly option: string
  readonly text: string
}

type Rule = (subject: Subject) => Advice | undefined

const maxProbes = 10

const pastDeadline: Rule = ({ settings }) => {
  const { timeout, deadline } = settings
  const { attempts, backoff } = worstCase(settings)
  const needed = attempts * timeout + backoff
  if (needed <= deadline || (attempts === 1 && timeout === Infinity)) return undefined
  const fitting = Math.floor((deadline - backoff) / attempts)
  const remedies = [
    ...(Number.isFinite(needed) ? [`raise deadline to ${time(Math.ceil(needed))}`] : []),
    ...(fitting > 0 ? [`set timeout to ${time(fitting)} or less`] : []),
    ...(attempts > 1 ? ["lower retry.maxAttempts"] : [])
  ]
  const sum = `${counted(attempts, "attempt")} × ${time(timeout)} timeout + ${time(backoff)} backoff is ${time(needed)}`
  return {
    option: "deadline",
    text: `${sum}, beyond the deadline of ${time(deadline)}, so attempts get cut short or never start; ${remedies.join(", or ")}`
  }
}

const slowNeverSeen: Rule = ({ settings: { circuitBreaker, timeout }, migrated }) => {
  const slow = circuitBreaker?.slowCall
  // These two values are how a Resilience4j file says nothing of slow calls.
  const unused = migrated && slow?.after === defaultSlowCall.after && slow.rate === defaultSlowCall.rate
  if (slow === undefined || slow.after < timeout || unused) return undefined
  return {
    option: "circuitBreaker.slowCall.after",
    text: `the slow-call threshold of ${time(slow.after)} is at or above the timeout of ${time(timeout)}, so calls time out before they count as slow; lower it, to ${time(timeout / 2)} or so`
  }
}

const hedgeNeverSent: Rule = ({ settings: { hedge, timeout } }) => {
  if (hedge?.after === undefined || hedge.after < timeout) return undefined
  return {
    option: "hedge.after",
    text: `${time(hedge.after)} is at or above the timeout of ${time(timeout)}, so no hedge is ever sent; lower it, or remove it to use the observed p95`
  }
}

const breakerWithoutTimeout: Rule = ({ settings: { circuitBreaker, timeout, deadline }, written, migrated }) => {
  if (circuitBreaker === undefined) return undefined
  if (timeout === Infinity && deadline === Infinity) {
    const text =
      "a breaker with no timeout learns nothing from calls that hang; set timeout a little above the dependency's p99"
    return { option: "timeout", text }
  }
  if (!migrated || written.timeout !== undefined) return undefined
  return {
    option: "timeout",
    text: `this breaker has no timeout in the file, so ${time(timeout)} applies unless the code sets one; give it a timelimiter whose timeoutDuration is a little above the dependency's p99`
  }
}

const manyProbes: Rule = ({ settings: { circuitBreaker } }) => {
  if (circuitBreaker === undefined || circuitBreaker.probes <= maxProbes) return undefined
  return {
    option: "circuitBreaker.probes",
    text: `${circuitBreaker.probes} probes at once can knock over a dependency that is recovering; lower it to ${maxProbes} or fewer`
  }
}

const minimumOutOfReach: Rule = ({ settings, written, migrated, traffic: { rps = Infinity } }) => {
  if (settings.circuitBreaker === undefined) return undefined
  const { window, minimumCalls } = settings.circuitBreaker
  const option = "circuitBreaker.minimumCalls"
  const minimum = Math.min(minimumCalls, window.calls ?? Infinity)
  if (window.time !== undefined) {
    const perCall = settings.order === "retry-outside" ? worstCase(settings).sustainedLoad : 1
    const [offered, admitted] = [(rps * perCall * window.time) / 1_000, admittedWithin(settings, window.time)]
    const seen = Math.min(offered, admitted)
    const cause = offered <= admitted ? `at ${amount(rps)} a second` : "under the rate limit"
    if (seen < minimum) {
      return {
        option,
        text: `${cause}, a window of ${time(window.time)} holds about ${counted(seen, "call")} and never reaches the minimum of ${minimum}, so the breaker never opens; lower the minimum, or lengthen the window`
      }
    }
  }
  // A Resilience4j file has had this warning from its loader, unless the minimum is only the default.
  if (migrated || minimum === minimumCalls || valueAt(written, option) === undefined) return undefined
  return {
    option,
    text: `a window of ${minimum} calls never reaches the minimum of ${minimumCalls}, so ${minimum} applies; lower the minimum, or raise window.calls`
  }
}

const retryWithoutJitter: Rule = ({ settings: { retry } }) => {
  if (retry?.backoff === undefined || retry.maxAttempts === 1) return undefined
  const { initial, jitter, spread } = retry.backoff
  const harm = "callers that failed together come back together"
  if (initial === 0)
    return { option: "retry.backoff.initial", text: `with no wait there is no jitter, and ${harm}; wait 50ms or more` }
  if (jitter !== "none" && (jitter !== "proportional" || spread > 0)) return undefined
  return { option: "retry.backoff.jitter", text: `with no jitter, ${harm}; set jitter to "full"` }
}

const retryWithoutBudget: Rule = ({ settings }) => {
  const { loadOfOne } = worstCase(settings)
  if (settings.budget !== undefined || loadOfOne === 1) return undefined
  return {
    option: "budget",
    text: `with no retry budget, an outage multiplies the load on the dependency by ${loadOfOne}; remove "budget: false"`
  }
}

const businessErrorsCount: Rule = ({ settings: { circuitBreaker, retry, classify }, written, migrated }) => {
  if (written.expected !== undefined) return undefined
  const harms = [
    ...(circuitBreaker && !classify ? ["opens the breaker"] : []),
    ...(retry && retry.maxAttempts > 1 && !retry.when ? ["is retried"] : [])
  ]
  if (harms.length === 0) return undefined
  const remedy = migrated
    ? "list them in ignoreExceptions"
    : 'list their tags in expected, or write "expected: []" if there are none'
  return {
    option: "expected",
    text: `no business errors are set apart, so unless the code does it, an error such as "not found" ${harms.join(" and ")}; ${remedy}`
  }
}

const trafficPastLimit: Rule = ({ settings, traffic: { rps = 0 } }) => {
  const admitted = admittedRate(settings)
  if (rps <= admitted) return undefined
  return {
    option: "rateLimit.limit",
    text: `the rate limit admits ${amount(admitted)} a second for each key, so of ${amount(rps)} the rest are refused; raise it, unless that is the aim`
  }
}

const bulkheadTooSmall: Rule = ({ settings, traffic: { rps, latency } }) => {
  const limit = settings.bulkhead?.maxConcurrent
  if (rps === undefined || latency === undefined || limit === undefined) return undefined
  const needed = inFlight(Math.min(rps, admittedRate(settings)), latency)
  if (needed <= limit) return undefined
  return {
    option: settings.bulkhead?.adaptive ? "bulkhead.maxLimit" : "bulkhead.maxConcurrent",
    text: `healthy traffic keeps ${needed} calls in flight on average, and the bulkhead admits ${limit}; raise it above ${needed}`
  }
}

const rules = [
  pastDeadline,
  slowNeverSeen,
  hedgeNeverSent,
  breakerWithoutTimeout,
  manyProbes,
  minimumOutOfReach,
  retryWithoutJitter,
  retryWithoutBudget,
  businessErrorsCount,
  trafficPastLimit,
  bulkheadTooSmall
]

export const advise = (subject: Subject): ReadonlyArray<Advice> => rules.flatMap((rule) => rule(subject) ?? [])
