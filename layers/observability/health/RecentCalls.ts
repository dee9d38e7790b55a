import type { Pattern } from "../../../src/extend/index.ts"
import { causeOfResult } from "../events/errors.ts"

/** The ways in which a call can let its caller down. One that a fallback answered also counts as what it first was. */
export type Symptom = "failed" | "timeout" | "refused" | "circuitOpen" | "abandoned" | "rejected" | "fellBack"

/** Up to these shares of calls are ordinary. Callers do leave, and a look-up often finds nothing. */
const tolerated = { failures: 0.05, abandoned: 0.5, rejected: 0.9, fellBack: 0.5 }
/** A few 404s in a row are no outage. */
const minimumRejected = 5
/** Long enough not to flicker, and short enough to show a recovery soon. */
const windowMillis = 5_000

interface Count {
  count: number
  /** Of the first in its second, such as `"status 503"`. */
  readonly cause: string | undefined
}

interface Second {
  readonly from: number
  last: number
  calls: number
  readonly symptoms: Map<Symptom, Count>
}

/** How the calls of a few seconds went. */
export interface Experience {
  readonly calls: number
  /** The share that gave their callers what they asked for. */
  readonly succeeding: number
  readonly fellBack: number
  /** When the latest ended. */
  readonly last: number
  /** The commonest symptom, if there are more than is ordinary. */
  readonly trouble:
    | { readonly symptom: Symptom; readonly share: number; readonly cause?: string | undefined }
    | undefined
}

const summarise = (seconds: ReadonlyArray<Second>, excused?: Symptom): Experience | undefined => {
  const count = (symptom: Symptom) =>
    seconds.reduce((sum, { symptoms }) => sum + (symptoms.get(symptom)?.count ?? 0), 0)
  const calls = seconds.reduce((sum, second) => sum + second.calls, 0) - (excused ? count(excused) : 0)
  if (calls === 0) return undefined
  const share = (symptom: Symptom) => (symptom === excused ? 0 : Math.min(1, count(symptom) / calls))
  const failures = ["failed", "timeout", "refused", "circuitOpen"] as const
  const failing = failures.reduce((sum, symptom) => sum + share(symptom), 0)
  const unserved = failing + share("abandoned") + share("rejected")
  const found: Array<Symptom> = [
    ...(failing > tolerated.failures ? failures : []),
    ...(share("abandoned") > tolerated.abandoned ? ["abandoned" as const] : []),
    // Fallbacks for excused refusals are excused with them.
    ...(failing <= tolerated.failures && Math.min(share("fellBack"), unserved) > tolerated.fellBack
      ? ["fellBack" as const]
      : []),
    ...(unserved > tolerated.rejected && count("rejected") >= minimumRejected ? ["rejected" as const] : [])
  ]
  const [symptom] = found.sort((a, b) => share(b) - share(a))
  // Failures have a lower threshold, so fallbacks are the trouble only when they answer rejected calls.
  const origin = symptom === "fellBack" ? "rejected" : symptom
  const cause = origin && seconds.findLast(({ symptoms }) => symptoms.has(origin))?.symptoms.get(origin)?.cause
  return {
    calls,
    succeeding: Math.max(0, 1 - unserved),
    fellBack: Math.min(share("fellBack"), unserved),
    last: seconds.at(-1)?.last ?? 0,
    trouble: symptom && { symptom, share: share(symptom), cause }
  }
}

/** The last few seconds in which there were calls, however long ago. It needs no timer. Times are monotonic. */
export class RecentCalls {
  /** When the present trouble began. */
  since: number | undefined = undefined
  private seconds: Array<Second> = []
  private current: Second | undefined = undefined

  addCalls(now: number, calls = 1): void {
    this.secondAt(now).calls += calls
  }

  /** Finding the cause in `result` can be costly, so it is done once a second. */
  addSymptom(now: number, symptom: Symptom, result?: Pattern.Result, count = 1): void {
    const { symptoms } = this.secondAt(now)
    const known = symptoms.get(symptom)
    if (known) known.count += count
    else symptoms.set(symptom, { count, cause: result && causeOfResult(result) })
    this.since ??= now
  }

  /** Of the calls that ended at `notBefore` or later. Undefined if there were none. */
  experience(notBefore = Number.NEGATIVE_INFINITY, excused?: Symptom): Experience | undefined {
    return summarise(
      this.seconds.filter(({ last }) => last >= notBefore),
      excused
    )
  }

  private secondAt(now: number): Second {
    if (this.current === undefined || now - this.current.from >= 1000) {
      const well = (seconds: ReadonlyArray<Second>) => summarise(seconds)?.trouble === undefined
      if (this.since !== undefined && well(this.seconds) && well(this.seconds.slice(-1))) this.since = undefined
      this.current = { from: now, last: now, calls: 0, symptoms: new Map() }
      this.seconds = [...this.seconds.filter(({ from }) => now - from < windowMillis), this.current]
    }
    this.current.last = now
    return this.current
  }
}
