import type * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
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
  private onReady: (() => void) | undefined = undefined
  /** Resumes the stream, while it waits to be asked for more. */
  private wanted: ((next: Effect.Effect<void>) => void) | undefined = undefined
  private fiber: Fiber.Fiber<void, unknown> | undefined = undefined
  private stoppedWith: Exit.Exit<never, unknown> | undefined = undefined
  private readonly scope = Scope.makeUnsafe()

  /** Runs the stream as far as its first element, until `close`. Fails only if the stream does before that. */
  start<R>(stream: Stream.Stream<A, unknown, R>): Effect.Effect<Source<A>, unknown, R> {
    return Effect.callback((resume) => {
      const { context } = Fiber.getCurrent() as Fiber.Fiber<unknown>
      const run = Stream.runForEachArray(stream as Stream.Stream<A, unknown>, (chunk) => this.offer(chunk))
      this.whenReady(() => {
        const { ending } = this
        resume(ending && Exit.isFailure(ending) ? Exit.failCause(ending.cause) : Exit.succeed(this))
      })
      this.fiber = Effect.runForkWith(Context.add(context, Scope.Scope, this.scope))(run)
      this.fiber.addObserver((exit) => this.end(exit))
    })
  }

  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    const closed = Scope.close(this.scope, exit)
    return this.fiber && !this.ending ? Effect.andThen(Fiber.interrupt(this.fiber), closed) : closed
  }

  get isReady(): boolean {
    return this.chunk !== undefined || this.ending !== undefined
  }

  /**
   * For the one party that waits until it `isReady`. It is a method since V8 puts a function that is written straight
   * into a field in the old generation, where it would keep the whole run from being collected young.
   */
  whenReady(listener: () => void): void {
    this.onReady = listener
  }

  /** Asks for more. A stream that has it at hand is ready again when this returns. */
  advance(): void {
    const { wanted } = this
    if (this.isReady) return
    this.wanted = undefined
    wanted?.(Effect.void)
  }

  stop(error: unknown): void {
    this.stoppedWith = Exit.fail(error)
    this.fiber?.interruptUnsafe()
  }

  private offer(chunk: Arr.NonEmptyReadonlyArray<A>): Effect.Effect<void> {
    return Effect.callback((resume) => {
      this.chunk = chunk
      this.wanted = resume
      this.announce()
    })
  }

  private end(exit: Exit.Exit<void, unknown>): void {
    this.ending = this.stoppedWith && Exit.hasInterrupts(exit) ? failedAs(this.stoppedWith, exit) : exit
    this.announce()
  }

  private announce(): void {
    const { onReady } = this
    this.onReady = undefined
    onReady?.()
  }
}
