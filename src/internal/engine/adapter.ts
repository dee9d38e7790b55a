// What an adapter, such as the HTTP client, a stream or the outbox, may say of one call beyond what a user can.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Outcome } from "../../Outcome.ts"
import type { CallOptions } from "../options/types.ts"
import type { Report } from "../retry/report.ts"
import type { Progress } from "../retry/Series.ts"
import type { AnyExit, Call } from "./Call.ts"

/** What an adapter knows about the exits of its protocol. The user's `classify` and `when` come first. */
export interface Protocol {
  readonly classify?: (exit: AnyExit) => Outcome | undefined
  /** In milliseconds. */
  readonly retryAfter?: (exit: AnyExit) => number | undefined
  /** Stops a retry whatever the outcome or `when` say: the peer has retried, or the request cannot be sent twice. */
  readonly forbidsRetry?: (exit: AnyExit) => "AlreadyRetried" | "NotIdempotent" | undefined
  readonly onRetryStopped?: (exit: AnyExit, report: Report) => void
}

export interface AdapterOptions extends CallOptions {
  readonly protocol?: Protocol | undefined
  /**
   * Lets a successful attempt outlive the call, until this scope closes. Each attempt then has a scope of its own,
   * which holds its permit and is the work's `Scope`. That of a failed or discarded attempt closes at once.
   */
  readonly scope?: Scope.Scope | undefined
  /**
   * A lighter way than `scope` to keep the bulkhead's permit. It is asked as an attempt ends. If it says yes, it must
   * later call `letGo` once, and run what that returns uninterruptibly.
   */
  readonly takePermit?: ((call: Call, letGo: () => Effect.Effect<void> | undefined) => boolean) | undefined
  /** For a call that may be repeated, but not beside itself. */
  readonly hedge?: false | undefined
  /** In place of the policy's, in milliseconds. */
  readonly timeout?: number | undefined
  /** For a stream: what its calls have in common, so that together they get one call's attempts and backoff. */
  readonly progress?: Progress | undefined
  /** How the stream broke. The call starts as if an attempt had just ended so. */
  readonly resumeAfter?: AnyExit | undefined
  /** Ends the call this many milliseconds before an enclosing deadline or timeout would. */
  readonly reserve?: number | undefined
  /** Is given each attempt's call just before the work starts. */
  readonly onAttempt?: ((call: Call) => void) | undefined
}
