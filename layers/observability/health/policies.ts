// A policy's health, from what its callers experience. The breaker's state explains it, and never excuses it.
import { transitionReasons } from "../events/describe.ts"
import { breakerOf, type CircuitState, circuitsNotClosed } from "../watch/breakers.ts"
import type { PolicyWatch } from "../watch/PolicyWatch.ts"
import { counted, type Diagnosis, evidenceMillis, type Moment, percent, timeInWords, toEpoch } from "./Diagnosis.ts"
import type { Experience, Symptom } from "./RecentCalls.ts"

/** Calls that ended within this are told in the present tense. */
const presentMillis = 5_000
/** Calls are stalled once none has had an answer for this long, and for twice as long as any success has taken. */
const stallFloorMillis = 10_000
/** One or two may simply be long, as an upload or a long poll is. */
const stallMinimumCalls = 3
const subjectsNamed = 3

interface Words {
  readonly label: string
  readonly happened: string
  readonly why: (cause: string | undefined) => string
  readonly next?: string
}

const refusers: Record<string, string> = {
  BulkheadFull: "The bulkhead is full: calls arrive faster than they finish.",
  RateLimited: "Calls arrive faster than the rate limit allows.",
  NoTargets: "The balancer has no targets.",
  Throttled: "The dependency says that it is overloaded, so the throttle holds calls back.",
  DeadlineExceeded: "Their time is up before they can start."
}

const refusal = {
  label: "Refusing",
  happened: "were refused",
  why: (cause = "") => refusers[cause] ?? `They are refused with ${cause}.`,
  next: "Calls go through again as soon as there is room."
}

const notCounted =
  "The dependency answers, so nothing is retried and no breaker opens. Check the requests and their credentials."

const words: Record<Symptom, Words> = {
  failed: { label: "Failing", happened: "failed", why: (cause = "an error") => `They fail with ${cause}.` },
  timeout: { label: "Timing out", happened: "ran out of time", why: () => "No answer comes within their time limit." },
  refused: refusal,
  circuitOpen: refusal,
  abandoned: {
    label: "No answers",
    happened: "were given up by their callers",
    why: () => "Callers leave before an answer comes, and before any time limit ends the call.",
    next: "Calls go on being sent. A timeout shorter than the callers' patience would count them as failures."
  },
  rejected: {
    label: "Rejected",
    happened: "ended in an error",
    why: (cause = "an error") => `They end with ${cause}.`,
    next: notCounted
  },
  fellBack: {
    label: "Falling back",
    happened: "were answered by a fallback",
    why: (cause = "an error") => `They end with ${cause}.`,
    next: notCounted
  }
}

const subjectOf = ({ key, tenant }: CircuitState): string =>
  [tenant !== undefined && `tenant "${tenant}"`, key !== undefined && `key "${key}"`].filter(Boolean).join(" of ")

/** `"every call"`, or `calls for key "eu"`. */
const whose = (circuits: ReadonlyArray<CircuitState>, hasKeys: boolean): string => {
  const subjects = circuits.map((circuit) => subjectOf(circuit) || (hasKeys ? "no key" : ""))
  if (subjects.includes("")) return "every call"
  const more = subjects.length > subjectsNamed ? ` and ${subjects.length - subjectsNamed} more` : ""
  return `calls for ${subjects.slice(0, subjectsNamed).join(", ")}${more}`
}

const whyOpened = ({ reason, source }: CircuitState): string | undefined =>
  reason &&
  `It opened because ${reason === "Shared" ? "other processes found it failing" : transitionReasons[reason]}${source ? ` (${source})` : ""}.`

const untilAutomatic = "It stays so until it is set to automatic. A restart undoes it, unless Redis shares the breaker."

const ofRefusingBreaker = (first: CircuitState, calls: string): Diagnosis => {
  const { state, since, probeAt } = first
  const common = { level: "critical", since, why: whyOpened(first) } as const
  if (state === "ForcedOpen") {
    const why = first.reason === undefined ? "Its settings start it so." : "Someone forced it open."
    return { ...common, label: "Forced open", what: `The breaker refuses ${calls}.`, why, next: untilAutomatic }
  }
  if (state === "Open") {
    const next = "It probes the dependency, and closes if the probes pass."
    return { ...common, label: "Open", what: `The breaker refuses ${calls}.`, next, nextAt: probeAt }
  }
  const next = "It closes if the probes pass, and opens again if they fail."
  return {
    ...common,
    label: "Half-open",
    what: `Probes are under way, and the breaker refuses ${calls} meanwhile.`,
    next
  }
}

const whatTheBreakerDoes = (watch: PolicyWatch, circuits: ReadonlyArray<CircuitState>): string => {
  const settings = breakerOf(watch.policy)?.settings
  if (settings === undefined) return "It has no breaker, so calls go on being sent."
  if (circuits.some(({ state }) => state === "Disabled"))
    return "The breaker is forced closed, so calls go on being sent."
  if (circuits.some(({ state }) => state === "MetricsOnly"))
    return "The breaker only records, so calls go on being sent."
  const { window, failureRate, minimumCalls } = settings
  return window.consecutive === undefined
    ? `The breaker opens if ${percent(failureRate)} of at least ${counted(minimumCalls, "recent call")} fail.`
    : `The breaker opens after ${counted(window.consecutive, "failure")} in a row.`
}

const inWords = ({ calls, last, fellBack, trouble }: Experience, now: number): string => {
  const { symptom = "failed", share = 0 } = trouble ?? {}
  const which =
    now - last < presentMillis
      ? "recent calls"
      : `the last ${calls === 1 ? "call" : "calls"}, ${timeInWords(now - last)} ago,`
  const covered = fellBack > 0 && symptom !== "fellBack" ? ` A fallback answered ${percent(fellBack)}.` : ""
  const sentence = `${calls === 1 && which.startsWith("the") ? "" : `${percent(share)} of `}${which} ${words[symptom].happened}.${covered}`
  return sentence.charAt(0).toUpperCase() + sentence.slice(1)
}

const ofStall = (
  { waiting, quietSince, slowestSuccess, policy }: PolicyWatch,
  moment: Moment
): Diagnosis | undefined => {
  const quiet = moment.now - quietSince
  if (waiting < stallMinimumCalls || quiet <= Math.max(stallFloorMillis, 2 * slowestSuccess)) return undefined
  const limit = Math.min(policy.settings.timeout, policy.settings.deadline)
  return {
    level: "warning",
    label: "Stalled",
    what: `${waiting} calls are waiting, and none has had an answer for ${timeInWords(quiet)}.`,
    since: toEpoch(quietSince, moment),
    why: "The dependency hangs, or they are held in a queue.",
    next: Number.isFinite(limit)
      ? `An attempt is cut short after ${timeInWords(limit)}.`
      : "No time limit of this policy will end them."
  }
}

/** For a breaker that costs callers nothing now, but is not closed either. */
const ofQuietBreaker = (first: CircuitState, calls: string): Diagnosis => {
  const { state, since, unused } = first
  const common = { level: "notice", since, next: untilAutomatic } as const
  const forced = state === "ForcedOpen" ? "Forced open" : "Forced closed"
  if (unused) {
    const what = `The breaker is ${forced.toLowerCase()} for ${subjectOf(first)}, but no call has used that key. Other calls are not affected.`
    return { ...common, label: "Unused key forced", what }
  }
  if (state === "Disabled")
    return { ...common, label: forced, what: `The breaker lets ${calls} through, whatever becomes of them.` }
  if (state === "MetricsOnly")
    return { ...common, label: "Metrics only", what: "The breaker records calls but never opens." }
  const what = `The breaker's wait is over, and it needs ${calls === "every call" ? "calls" : calls} to probe with.`
  return {
    level: "idle",
    label: "Waiting for calls",
    what,
    since,
    why: whyOpened(first),
    next: "It closes if the next calls succeed."
  }
}

export const diagnosePolicy = (watch: PolicyWatch, moment: Moment): Diagnosis => {
  const { policy, recent } = watch
  const { now, time } = moment
  const circuits = circuitsNotClosed(policy, now)
  const breaker = breakerOf(policy)
  const owner = breaker?.self.policy ?? policy
  const describe = (as: typeof ofQuietBreaker, first: CircuitState): Diagnosis => {
    const alike = circuits.filter(({ state, unused }) => state === first.state && unused === first.unused)
    const hasKeys = (breaker?.circuits.keys.size ?? 0) > 0 && first.state !== breaker?.circuits.mode
    const found = as(first, whose(alike, hasKeys))
    return owner === policy ? found : { ...found, what: `${found.what} It is the shared breaker "${owner.name}".` }
  }
  // The failures that opened a breaker are old news once its wait is over, and so are its refusals.
  const waitEnded = circuits.reduce(
    (latest, { probeAt = 0, refusing }) => (refusing ? latest : Math.max(latest, probeAt)),
    0
  )
  const calls = recent.experience(waitEnded > 0 ? now - (time - waitEnded) - 1 : undefined, "circuitOpen")
  const active = calls !== undefined && now - calls.last < presentMillis
  const refusing = circuits.find(({ refusing, unused }) => refusing && !unused)
  if (refusing) {
    const found = describe(ofRefusingBreaker, refusing)
    // A balancer sends the calls elsewhere, and other keys may simply be the only ones in use.
    const felt =
      !subjectOf(refusing) || !active || calls.trouble || time - (now - watch.lastCircuitOpen) >= (refusing.since ?? 0)
    return felt
      ? found
      : { ...found, level: "notice", label: "Partly open", what: `${found.what} No caller has been refused.` }
  }
  if (calls?.trouble && now - calls.last < evidenceMillis) {
    const { label, why, next = whatTheBreakerDoes(watch, circuits) } = words[calls.trouble.symptom]
    const forced = circuits.some(({ state }) => state === "Disabled")
    return {
      level: calls.succeeding < 0.5 && calls.trouble.symptom !== "refused" ? "critical" : "warning",
      label: forced ? `Forced closed, ${label.toLowerCase()}` : label,
      what: inWords(calls, now),
      since: toEpoch(recent.since, moment),
      why: why(calls.trouble.cause),
      next
    }
  }
  const stall = ofStall(watch, moment)
  if (stall) return stall
  // One key that awaits its probes says little of a policy whose other calls flow.
  const quiet = circuits.find((circuit) => !(active && circuit.state === "HalfOpen" && subjectOf(circuit)))
  if (quiet) return describe(ofQuietBreaker, quiet)
  if (calls?.trouble) return { level: "idle", label: "Waiting for calls", what: inWords(calls, now) }
  if (active) return { level: "ok", label: "Healthy", what: "Calls are going through." }
  return watch.read().tally.underWay > 0
    ? { level: "idle", label: "Busy", what: "Calls are under way, and none has ended in the last few seconds." }
    : { level: "idle", label: "Idle", what: "No calls in the last few seconds." }
}
