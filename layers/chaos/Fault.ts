/** What fault injection for policies and for `HttpClient` have in common. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { InvalidPolicy } from "../../src/Errors.ts"

/** A `latency`, one of `error`, `defect`, `hang`, `result` and `status`, or both. */
export interface Fault {
  /** The share of attempts that it strikes. Default: 1. */
  readonly rate?: number | undefined
  /** Delays the attempt. */
  readonly latency?: Duration.Input | undefined
  /** Fails the attempt with this error, or with a stock one if it is `true`. */
  readonly error?: unknown
  /** Makes the attempt die with this defect, or with a stock one if it is `true`. */
  readonly defect?: unknown
  /** The attempt never ends, until it is interrupted. */
  readonly hang?: true | undefined
  /** The attempt succeeds with this instead. */
  readonly result?: unknown
  /** The attempt is answered with this HTTP status. */
  readonly status?: number | undefined
  /** With `status`: how long the answer asks its caller to wait. */
  readonly retryAfter?: Duration.Input | undefined
  /**
   * Lets the real call run first, and strikes its answer, as when a reply is lost on its way back. It shows whether a
   * write can happen twice. By default a fault that ends an attempt does so before the real call.
   */
  readonly afterCall?: boolean | undefined
}

export interface Options<F> {
  /** Each is drawn for on its own, in order. Latencies add up, and the first fault that ends the attempt wins. */
  readonly faults?: ReadonlyArray<F> | undefined
  /** The same seed strikes the same attempts. By default, chance is the calling fiber's `Random`. */
  readonly seed?: number | string | undefined
  /** Default: true. */
  readonly enabled?: boolean | undefined
}

export interface Tally {
  /** Attempts that were made while injection was enabled, and that some fault applied to. */
  readonly matched: number
  /** Those that a fault struck. */
  readonly injected: number
}

/** Switches faults while the program runs. An attempt that has been struck already stays struck. */
export interface Controls<F> {
  readonly enable: Effect.Effect<void>
  readonly disable: Effect.Effect<void>
  readonly isEnabled: Effect.Effect<boolean>
  /** Replaces the faults. A list with a wrong one changes nothing. */
  readonly setFaults: (faults: ReadonlyArray<F>) => Effect.Effect<void, InvalidPolicy>
  readonly tally: Effect.Effect<Tally>
}
