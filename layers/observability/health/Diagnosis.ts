/** Worst first. A `notice` is worth knowing, but costs callers nothing. */
export const levels = ["critical", "warning", "notice", "ok", "idle"] as const

export type Level = (typeof levels)[number]

/** How a policy, queue or outbox is doing. The dashboard and the health route both show this, and judge nothing themselves. */
export interface Diagnosis {
  readonly level: Level
  /** A word or two, such as `"Open"` or `"Timing out"`. */
  readonly label: string
  /** What callers experience, in a sentence. */
  readonly what: string
  /** In epoch milliseconds. */
  readonly since?: number | undefined
  readonly why?: string | undefined
  readonly next?: string | undefined
  /** When `next` happens, in epoch milliseconds, where that is known. */
  readonly nextAt?: number | undefined
}

export const needsAttention = ({ level }: Pick<Diagnosis, "level">): boolean =>
  level === "critical" || level === "warning"

/** The present by both clocks, in milliseconds: `now` is monotonic, and `time` is since the epoch. */
export interface Moment {
  readonly now: number
  readonly time: number
}

export const toEpoch = (monotonic: number | undefined, { now, time }: Moment): number | undefined =>
  monotonic === undefined ? undefined : Math.round(time - (now - monotonic))

/** What calls showed is an alarm for this long, so that a dependency that is seldom called does not look well between calls. */
export const evidenceMillis = 60_000

export const percent = (share: number): string => `${Math.max(1, Math.round(share * 100))}%`

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`

export const timeInWords = (millis: number): string =>
  millis < 120_000
    ? `${Math.round(millis / 1000)} s`
    : millis < 7_200_000
      ? `${Math.round(millis / 60_000)} min`
      : `${Math.round(millis / 3_600_000)} h`
