export const jitters = ["full", "equal", "proportional", "decorrelated", "none"] as const

/** Times are in milliseconds. */
export interface BackoffSettings {
  readonly initial: number
  readonly factor: number
  readonly max: number
  readonly jitter: (typeof jitters)[number]
  readonly spread: number
}

/** One series of a backoff's delays. */
export class Delays {
  private readonly settings: BackoffSettings
  private exponential: number
  private previous: number

  constructor(settings: BackoffSettings) {
    this.settings = settings
    this.exponential = this.previous = settings.initial
  }

  /** `chance` is from 0 to 1. */
  next(chance: number): number {
    const cap = Math.min(this.settings.max, Number.MAX_SAFE_INTEGER)
    const [low, unclipped] = this.range()
    // Clipping the range and not the draw keeps a crowd from piling up at the cap.
    const high = Math.min(unclipped, cap)
    // Timers count whole milliseconds.
    this.previous = Math.min(high, Math.max(low, Math.round(low + chance * (high - low))))
    this.exponential = Math.min(cap, this.exponential * this.settings.factor)
    return this.previous
  }

  private range(): [low: number, high: number] {
    const { jitter, initial, spread } = this.settings
    const delay = this.exponential
    switch (jitter) {
      case "full":
        return [0, delay]
      case "equal":
        return [delay / 2, delay]
      case "proportional":
        return [delay * (1 - spread), delay * (1 + spread)]
      case "decorrelated":
        return [initial, this.previous * 3]
      case "none":
        return [delay, delay]
    }
  }
}
