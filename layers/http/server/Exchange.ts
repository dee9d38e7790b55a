import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { CurrentRetryNote, type RetryNote } from "../spentRetries.ts"
import { disconnect } from "./disconnect.ts"
import type { InFlight, Lifecycle } from "./Lifecycle.ts"

/** One request and its response, as the server's middleware sees them. */
export class Exchange implements RetryNote, InFlight {
  spent = false
  /** Gives the server-wide guard's permit back early, for a response that has a cap of its own. */
  leaveGuard: Effect.Effect<void> = Effect.void
  readonly lifecycle: Lifecycle
  private readonly fiber: Fiber.Fiber<unknown, unknown>
  private readonly scope: Scope.Scope

  /** It travels as the retry note: every entry added to the context costs each request time. */
  static of(context: Context.Context<never>): Exchange | undefined {
    const note = Context.get(context, CurrentRetryNote)
    return note instanceof Exchange ? note : undefined
  }

  constructor(lifecycle: Lifecycle, fiber: Fiber.Fiber<unknown, unknown>, scope: Scope.Scope) {
    this.lifecycle = lifecycle
    this.fiber = fiber
    this.scope = scope
  }

  abort(): Effect.Effect<void> {
    return disconnect(this.fiber, this.scope)
  }
}
