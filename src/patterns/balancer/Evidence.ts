// Whether a target fails more than the others do at the same time. It is a likelihood-ratio test (a G-test) on the
// attempts since the target's first failure, so it needs no threshold of failures, and works for two targets or 1,000.

export interface Tally {
  readonly judged: number
  readonly failed: number
}

/** The log of the odds against chance. About one healthy target is ejected in several hundred thousand calls. */
const conviction = 12
/** Fewer failures than this prove nothing, however well the others do. */
const minFailures = 3
/** A test that has shown nothing after this many of the target's attempts starts again, to stay quick. */
const maxAttempts = 100

const term = (count: number, total: number): number => (count === 0 ? 0 : count * Math.log(count / total))

const logLikelihood = (failed: number, judged: number): number => term(failed, judged) + term(judged - failed, judged)

export class Evidence {
  private judged = 0
  private failed = 0
  /** Failures that were not the target's saying that it is overloaded. */
  private broken = 0
  private readonly before: Tally

  /** `all` counts every target's attempts, and has yet to count the failure that starts this test. */
  constructor({ judged, failed }: Tally) {
    this.before = { judged, failed }
  }

  add(failed: boolean, overloaded: boolean): void {
    this.judged++
    if (failed) this.failed++
    if (failed && !overloaded) this.broken++
  }

  verdict(all: Tally): "outlier" | "cleared" | undefined {
    const { judged, failed } = this
    const allJudged = all.judged - this.before.judged
    const allFailed = all.failed - this.before.failed
    const noWorse = failed * allJudged <= allFailed * judged
    // A target that sheds some calls and serves others is full, and ejecting it would overload the rest.
    const onlySheds = failed < judged && this.broken === 0
    if (onlySheds || judged > maxAttempts || (noWorse && judged >= minFailures && allJudged > judged)) return "cleared"
    if (noWorse || failed < minFailures) return undefined
    const apart = logLikelihood(failed, judged) + logLikelihood(allFailed - failed, allJudged - judged)
    return apart - logLikelihood(allFailed, allJudged) > conviction ? "outlier" : undefined
  }
}
