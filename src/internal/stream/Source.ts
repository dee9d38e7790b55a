import type * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { failedAs } from "../../extend/Adapter.ts"

/**
 * One run of a stream, which advances only when asked. It has a fiber of its own: the attempt's fiber ends at the first
 * element, and would take with it whatever the stream had forked.
 */
export class Source<A> {
  /** Elements that have yet to be taken. */
  chunk: Arr.NonEmptyReadonlyArray<A> | undefined = undefined
  /** Set once the stream has ended and its finalizers have run. */
  ending: Exit.Exit<void, unknown> | undefined = undefined
  /** Open while there is a `chunk` or an `ending`. */
  readonly ready: Latch.Latch = Latch.makeUnsafe()
  private readonly wanted = Latch.makeUnsafe()
  private fiber: Fiber.Fiber<void, unknown> | undefined = undefined
  private stoppedWith: Exit.Exit<never, unknown> | undefined = undefined
  private readonly scope = Scope.makeUnsafe()

  /** Runs the stream as far as its first element, until `close`. Fails only if the stream does before that. */
  start<R>(stream: Stream.Stream<A, unknown, R>): Effect.Effect<Source<A>, unknown, R> {
    return Effect.withFiber(({ context }) => {
      const run = Stream.runForEachArray(stream as Stream.Stream<A, unknown>, (chunk) => this.offer(chunk))
      this.fiber = Effect.runForkWith(Context.add(context, Scope.Scope, this.scope))(run)
      this.fiber.addObserver((exit) => this.end(exit))
      return Effect.flatMap(this.ready.await, () =>
        this.ending && Exit.isFailure(this.ending) && !this.chunk
          ? Exit.failCause(this.ending.cause)
          : Exit.succeed(this)
      )
    })
  }

  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    const closed = Scope.close(this.scope, exit)
    return this.fiber && !this.ending ? Effect.andThen(Fiber.interrupt(this.fiber), closed) : closed
  }

  /** Asks for more. A stream that has it at hand is `ready` again when this returns. */
  advance(): void {
    if (this.chunk !== undefined || this.ending !== undefined) return
    this.ready.closeUnsafe()
    this.wanted.openUnsafe()
  }

  stop(error: unknown): void {
    this.stoppedWith = Exit.fail(error)
    this.fiber?.interruptUnsafe()
  }

  private offer(chunk: Arr.NonEmptyReadonlyArray<A>): Effect.Effect<void> {
    this.chunk = chunk
    this.wanted.closeUnsafe()
    this.ready.openUnsafe()
    return this.wanted.await
  }

  private end(exit: Exit.Exit<void, unknown>): void {
    this.ending = this.stoppedWith && Exit.hasInterrupts(exit) ? failedAs(this.stoppedWith, exit) : exit
    this.ready.openUnsafe()
  }
}
