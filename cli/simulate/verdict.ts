// Says which run did better. Successes decide; if they are level, the other measures do, where they agree.
import type { Result } from "../../src/simulator/index.ts"
import type { Comparison, Run } from "./compare.ts"
import { type Heading, load } from "./rows.ts"
import { counted, percent, time, whole } from "./units.ts"

interface Measure {
  readonly column: Heading
  /** Whether the first is ahead by enough to matter. */
  readonly leads: (a: Result, b: Result) => boolean
  readonly words: (a: Result, b: Result) => string
}

/** With fewer calls than this, a share hides how little it rests on, so the counts are given. */
const fewCalls = 1000

const varianceOf = ({ calls, successRate }: Result) => calls * successRate * (1 - successRate)

const halfPointOf = ({ calls }: Result) => calls / 200

const successes: Measure = {
  column: "success",
  // Half a point, and two standard errors, so that another seed is unlikely to reverse it.
  leads: (a, b) => a.succeeded - b.succeeded > Math.max(halfPointOf(a), 2 * Math.sqrt(varianceOf(a) + varianceOf(b))),
  words: (a, b) =>
    a.calls < fewCalls
      ? `more successes (${a.succeeded} against ${b.succeeded}, of ${a.calls} calls)`
      : `more successes (${percent(a.successRate)} against ${percent(b.successRate)})`
}

const others: ReadonlyArray<Measure> = [
  {
    column: "p99 all",
    // The p99 of fewer than 100 calls is the slowest one.
    leads: (a, b) => a.calls >= 100 && b.latencyOfAll.p99 > 1.25 * a.latencyOfAll.p99 + 5,
    words: (a, b) => `shorter waits (p99 of ${time(a.latencyOfAll.p99)} against ${time(b.latencyOfAll.p99)})`
  },
  {
    column: "load",
    leads: (a, b) => b.sent - a.sent > Math.max(5, a.calls / 20),
    words: (a, b) => `less load (${load(a)} against ${load(b)})`
  },
  {
    column: "in flight",
    leads: (a, b) => b.peakInFlight > 1.25 * a.peakInFlight + 5,
    words: (a, b) => `fewer in flight (${whole(a.peakInFlight)} against ${whole(b.peakInFlight)})`
  }
]

const measures = [successes, ...others]

export const verdictRule =
  "The run with more successes did better, if it leads by half a point and by more than chance. If successes are level, " +
  "so did a run that is well ahead on waits, load or attempts in flight, and behind on none."

const leadsOf = (a: Run, b: Run) => measures.filter(({ leads }) => leads(a.result, b.result))

/** With few calls a gap in successes may be chance, but it is no ground for preferring the run that had fewer. */
const trails = ({ result: a }: Run, { result: b }: Run) => b.succeeded - a.succeeded > halfPointOf(a)

const beats = (a: Run, b: Run) =>
  successes.leads(a.result, b.result) || (!trails(a, b) && leadsOf(a, b).length > 0 && leadsOf(b, a).length === 0)

const list = new Intl.ListFormat("en-GB")

const advantages = (a: Run, b: Run) => list.format(leadsOf(a, b).map(({ words }) => words(a.result, b.result)))

const sentenceOf = (policy: Run, rival: Run) => {
  const [first, second] = beats(rival, policy) ? [rival, policy] : [policy, rival]
  const price = leadsOf(second, first).length > 0 ? ` But ${second.label} had ${advantages(second, first)}.` : ""
  if (beats(first, second))
    return `${first.label} did better than ${second.label}, with ${advantages(first, second)}.${price}`
  const succeeded = new Set([policy, rival].map(({ result }) => whole(result.succeeded)))
  const counts = `${list.format(succeeded)} of ${whole(policy.result.calls)} calls succeeded`
  const level = trails(policy, rival) || trails(rival, policy) ? "are too close to call" : "are level"
  const own = leadsOf(first, second).length > 0 ? ` ${first.label} had ${advantages(first, second)}.` : ""
  return `${policy.label} and ${rival.label} ${level}: ${counts}.${own}${price}`
}

export interface Verdict {
  /** Those that beat another run, and that none beat. */
  readonly better: ReadonlyArray<Run>
  /** One for each run that the policy is compared with. */
  readonly sentences: ReadonlyArray<string>
  /** Whether a run is well ahead of another in a column, and behind none. */
  readonly leadsIn: (run: Run, column: Heading) => boolean
}

export const verdictOf = ({ runs }: Comparison): Verdict => {
  const isTop = (run: Run, isAhead: (a: Run, b: Run) => boolean) =>
    runs.some((other) => isAhead(run, other)) && !runs.some((other) => isAhead(other, run))
  return {
    better: runs.filter((run) => isTop(run, beats)),
    sentences: runs.slice(1).map((rival) => sentenceOf(runs[0] as Run, rival)),
    leadsIn: (run, column) => isTop(run, (a, b) => leadsOf(a, b).some((measure) => measure.column === column))
  }
}

/** How one policy did over several scenarios: a sentence for each run that it is compared with. */
export const scoresOf = (comparisons: ReadonlyArray<Comparison>): ReadonlyArray<string> => {
  const [policy, ...rivals] = comparisons[0]?.runs ?? []
  return rivals.map(({ label }, index) => {
    const pairs = comparisons.map(({ runs }) => [runs[0], runs[index + 1]] as [Run, Run])
    const better = pairs.filter(([own, rival]) => beats(own, rival)).length
    const worse = pairs.filter(([own, rival]) => beats(rival, own)).length
    return `Against ${label}, ${policy?.label} did better in ${better} of ${counted(pairs.length, "scenario")}, worse in ${worse}, and was level in ${pairs.length - better - worse}.`
  })
}
