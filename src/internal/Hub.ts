import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { withoutSecrets } from "./redact.ts"

/** The call that led to an event. It has the caller's span, logger and log annotations. */
export interface Origin {
  readonly fiber: Fiber.Fiber<unknown, unknown>
  readonly context: Context.Context<never>
  /** How long its last attempt ran, in milliseconds, where that was measured. */
  readonly elapsed?: number
  /** How its last attempt ended. */
  readonly exit?: Exit.Exit<unknown, unknown> | undefined
}

type Listener<Event> = (event: Event, origin: Origin | undefined) => void

const bufferSize = 1024

/** Hands events to listeners at once. They must be quick, so a policy's users get a `stream`. */
export class Hub<Event> {
  private listeners: ReadonlyArray<Listener<Event>> = []
  private readonly closeListeners = new Set<() => void>()
  private closed = false

  emit(event: Event, origin?: Origin): void {
    for (const listener of this.listeners) {
      try {
        listener(event, origin)
      } catch (defect) {
        // Events are emitted in the middle of a call's bookkeeping, which must go on.
        const context = origin?.context ?? Context.empty()
        Effect.runForkWith(context)(
          Effect.logError("A listener to policy events failed", withoutSecrets(Cause.die(defect)))
        )
      }
    }
  }

  /** Returns the way to stop. */
  listen(listener: Listener<Event>): () => void {
    this.listeners = [...this.listeners, listener]
    return () => {
      this.listeners = this.listeners.filter((other) => other !== listener)
    }
  }

  /** A reader that falls behind loses the oldest events, and never holds up a call. Ends when the hub closes. */
  stream<A>(select: (event: Event) => A | undefined): Stream.Stream<A> {
    const subscribe = Effect.gen({ self: this }, function* () {
      const queue = yield* Queue.sliding<A, Cause.Done>(bufferSize)
      const end = (): void => void Queue.endUnsafe(queue)
      const offer = (event: Event): void => {
        const selected = select(event)
        if (selected !== undefined) Queue.offerUnsafe(queue, selected)
      }
      yield* Effect.acquireRelease(
        Effect.sync(() => [this.onClose(end), this.listen(offer)]),
        (stops) =>
          Effect.sync(() => {
            for (const stop of stops) stop()
          })
      )
      return Stream.fromQueue(queue)
    })
    return Stream.unwrap(subscribe)
  }

  /** Calls `listener` once, and now if the hub has closed already. It must not throw. Returns the way to stop. */
  onClose(listener: () => void): () => void {
    if (this.closed) listener()
    else this.closeListeners.add(listener)
    return () => void this.closeListeners.delete(listener)
  }

  close(): void {
    this.closed = true
    for (const listener of this.closeListeners) listener()
    this.closeListeners.clear()
  }
}
