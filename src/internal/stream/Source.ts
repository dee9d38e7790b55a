import type * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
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

  /** Runs the stream as far as its first element. The scope stops it. Fails only if the stream does before that. */
  static start<A, R>(stream: Stream.Stream<A, unknown, R>): Effect.Effect<Source<A>, unknown, R | Scope.Scope> {
    return Effect.gen(function* () {
      const source = new Source<A>()
      const run = Stream.runForEachArray(stream, (chunk) => source.offer(chunk))
      source.fiber = yield* Effect.forkScoped(run, { startImmediately: true })
      source.fiber.addObserver((exit) => source.end(exit))
      yield* source.ready.await
      if (source.ending && source.chunk === undefined) yield* source.ending
      return source
    })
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
