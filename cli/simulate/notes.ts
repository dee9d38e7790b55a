// What a reader must know before trusting a comparison's figures.
import { type Calls, type Latency, Scenarios, type Time } from "../../src/simulator/index.ts"
import type { Comparison, Run } from "./compare.ts"
import { counted, span, time, whole } from "./units.ts"

/** A healthy run that loses more of its calls than this is set up wrongly for its traffic. */
const notableLoss = 0.1

/** With fewer calls than this in the trouble, chance moves the figures by more than most settings do. */
const fewCalls = 100

const isLatency = (latency: Time | Latency): latency is Latency => typeof latency === "object" && "mean" in latency

const causeOf = (calm: Calls, { options }: Run, { setup: { dependency } }: Comparison) => {
  const mean = Scenarios.toMillis(isLatency(dependency.latency) ? dependency.latency.mean : dependency.latency) ?? 0
  const limit = Scenarios.toMillis((options.timeout || options.deadline) as Time)
  // Timeouts open a breaker, so a few of them can be the cause of many refusals.
  if (calm.timedOut > notableLoss * calm.reached) {
    const timeout = limit === undefined ? "its time limit" : `its limit of ${span(limit)}`
    return `The dependency takes ${time(mean)} on average, and with any queueing that is too long for ${timeout}.`
  }
  if (calm.failed > notableLoss * calm.reached) return "The dependency fails at this load even with no fault."
  return "Its limits turn away normal traffic."
}

const failingEarly = (run: Run, comparison: Comparison) => {
  const { label, result } = run
  const calm = result.trouble ? result.beforeTrouble : result
  if (calm === undefined || !(calm.successRate < 1 - notableLoss)) return []
  const endings = Object.entries({ "timed out": calm.timedOut, failed: calm.failed, refused: calm.refused })
  const counts = endings.flatMap(([ending, count]) => (count > 0 ? `${whole(count)} ${ending}` : []))
  const when = result.trouble ? "before the trouble" : "with no trouble"
  const untimed = result.trouble && result.timeToDetect === undefined && result.timeToRecover === undefined
  const effect = untimed ? " So there is no time to detect or to recover." : ""
  return `${label}: calls failed ${when} (of ${whole(calm.calls)}: ${counts.join(", ")}). ${causeOf(calm, run, comparison)}${effect}`
}

const thinTraffic = ({ result: { phases, trouble } }: Run) => {
  const calls = phases.reduce((sum, phase) => sum + (phase.troubled ? phase.calls : 0), 0)
  if (trouble === undefined || calls >= fewCalls) return []
  if (calls === 0) return ["No call arrived during the trouble."]
  const gap = time((trouble.until - trouble.from) / calls)
  return [
    `Only ${counted(calls, "call")} met the trouble, about one every ${gap}, so its times and shares are rough. A longer run has more.`
  ]
}

/** Recorded traffic has pauses, and no policy can notice trouble during one. */
const quietStart = ({ label, result: { timeline, trouble, timeToDetect } }: Run) => {
  if (trouble === undefined || timeToDetect === undefined) return []
  const firstBusy = timeline.find(({ until, calls }) => until > trouble.from && calls > 0)
  const quiet = (firstBusy?.from ?? 0) - trouble.from
  if (quiet <= timeToDetect / 4 || quiet > timeToDetect) return []
  return `${label}: of the ${time(timeToDetect)} to detect the trouble, at least ${time(quiet)} passed with no call.`
}

export const notesOf = (comparison: Comparison): ReadonlyArray<string> => [
  ...comparison.runs.flatMap((run) => failingEarly(run, comparison)),
  ...comparison.runs.flatMap(quietStart),
  ...thinTraffic(comparison.runs[0] as Run)
]
