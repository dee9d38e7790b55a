import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"

/**
 * Cuts a response off and frees what its request holds. Node's server destroys the connection when the fiber that
 * writes to it is interrupted. A web handler has no fiber between reads, so the request's scope is closed as well.
 */
export const disconnect = (writer: Fiber.Fiber<unknown, unknown>, requestScope: Scope.Scope): Effect.Effect<void> =>
  Fiber.interrupt(writer).pipe(
    Effect.andThen(Scope.close(requestScope as Scope.Closeable, Exit.interrupt())),
    // The caller usually belongs to what is being closed.
    Effect.forkDetach({ startImmediately: true }),
    Effect.asVoid
  )
