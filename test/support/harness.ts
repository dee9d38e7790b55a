// What the tests of the core patterns share. Times are milliseconds on the TestClock, which starts at 0.
import { it } from "@effect/vitest"
import { Cause, Clock, Data, Duration, Effect, Exit, Fiber, Random, type Scope, Stream } from "effect"
import { TestClock } from "effect/testing"
import { engineOf } from "../../src/engine/handle.ts"
import { VirtualTime } from "../../src/simulator/internal/VirtualTime.ts"

export class Boom extends Data.TaggedError("Boom")<{ readonly attempt?: number; readonly retryAfter?: number }> {}
export class NotFound extends Data.TaggedError("NotFound") {}

export const ok = Effect.succeed("ok")
export const boom = Effect.suspend(() => Effect.fail(new Boom({})))
export const notFound = Effect.suspend(() => Effect.fail(new NotFound()))
export const delayed = <A, E, R>(millis: number, effect: Effect.Effect<A, E, R>) => Effect.delay(effect, millis)
export const fixed = (millis: number) => ({ initial: millis, max: millis, jitter: "none" }) as const
export const range = (length: number) => Array.from({ length }, (_, index) => index)
export const repeated = <A>(times: number, value: A) => range(times).map(() => value)
export const millis = (duration: Duration.Duration | undefined) => duration && Duration.toMillis(duration)

type Body = () => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>

/** A test on the TestClock, with seeded chance. */
export const test = (name: string, body: Body, seed: string | number = name) =>
  it.effect(name, () => Random.withSeed(Effect.gen(body), seed))

/** Lets whatever can run without time passing do so. */
export const settle = Effect.forEach(range(6), () => Effect.yieldNow, { discard: true })

export const advance = (by: number) => Effect.andThen(TestClock.adjust(by), settle)
export const advanceTo = (time: number) => Effect.flatMap(Clock.currentTimeMillis, (now) => advance(time - now))

export const pendingSleeps = TestClock.testClockWith((clock) => Effect.sync(() => clock.stateUnsafe().sleeps.length))

/** The value, the error's tag, `"defect"` or `"interrupted"`. */
export const summary = (exit: Exit.Exit<unknown, unknown>): unknown => {
  if (Exit.isSuccess(exit)) return exit.value
  if (Cause.hasDies(exit.cause)) return "defect"
  if (!Cause.hasFails(exit.cause)) return "interrupted"
  const error = Cause.squash(exit.cause) as { _tag?: string }
  return error._tag ?? error
}

export const resultOf = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.map(Effect.exit(effect), summary)

/** Runs it this many times, one after another. */
export const resultsOf = <A, E, R>(times: number, effect: Effect.Effect<A, E, R>) =>
  Effect.forEach(range(times), () => resultOf(effect))

/** Starts a call on a fiber of its own, and lets nothing else run. */
export const launch = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
  const clock = yield* Clock.Clock
  const fiber = yield* Effect.forkChild(effect, { startImmediately: true })
  const call = {
    fiber,
    result: "pending" as unknown,
    /** `[result, time]`, once it has ended. */
    ended: undefined as [unknown, number] | undefined,
    error: undefined as Record<string, unknown> | undefined,
    interrupt: Effect.andThen(Fiber.interrupt(fiber), settle)
  }
  fiber.addObserver((exit) => {
    call.result = summary(exit)
    call.ended = [call.result, clock.currentTimeMillisUnsafe()]
    if (Exit.isFailure(exit)) call.error = Cause.squash(exit.cause) as Record<string, unknown>
  })
  return call
})

export const start = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.tap(launch(effect), settle)

export const startMany = <A, E, R>(times: number, effect: Effect.Effect<A, E, R>) =>
  Effect.tap(
    Effect.forEach(range(times), () => launch(effect)),
    settle
  )

/** Starts a call and lets a minute pass. */
export const finish = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.tap(start(effect), advance(60_000))

export const tally = (values: ReadonlyArray<unknown>) => {
  const counts: Record<string, number> = {}
  for (const value of values) counts[String(value)] = (counts[String(value)] ?? 0) + 1
  return counts
}

/** A dependency that gives these answers in turn, and then the last again. */
export const dependency = (...answers: Array<Effect.Effect<unknown, unknown>>) => {
  const seen = {
    starts: [] as Array<number>,
    interruptions: [] as Array<number>,
    inFlight: 0,
    peak: 0,
    call: Effect.clockWith(
      (clock): Effect.Effect<unknown, unknown> =>
        Effect.acquireUseRelease(
          Effect.sync(() => {
            seen.peak = Math.max(seen.peak, ++seen.inFlight)
            return Math.min(seen.starts.push(clock.currentTimeMillisUnsafe()), answers.length) - 1
          }),
          (turn) => answers[turn] ?? ok,
          (_, exit) =>
            Effect.sync(() => {
              seen.inFlight--
              if (summary(exit) === "interrupted") seen.interruptions.push(clock.currentTimeMillisUnsafe())
            })
        )
    )
  }
  return seen
}

/** A list that fills as the stream emits. Let the fibers settle before reading it. */
export const record = Effect.fnUntraced(function* <A>(stream: Stream.Stream<A>) {
  const seen: Array<A> = []
  yield* start(Stream.runForEach(stream, (element) => Effect.sync(() => seen.push(element))))
  return seen
})

export const pick = <A>(choices: ReadonlyArray<A>) =>
  Effect.map(Random.next, (chance) => choices[Math.floor(chance * choices.length)] as A)

/** A failure with an HTTP status. 429 and 503 count as `"overloaded"`. */
export const status = (code: number) => Effect.fail({ _tag: `Http${code}`, status: code })

/** How many calls were refused for each reason, or had each result. */
export const reasons = (calls: ReadonlyArray<{ result: unknown; error: Record<string, unknown> | undefined }>) =>
  tally(calls.map(({ result, error }) => error?.reason ?? result))

/** Applies overrides, as a policy file does. */
export const reload = (policy: { readonly protect: unknown }, overrides: Record<string, unknown>) =>
  Effect.suspend(() => Effect.flatten(Effect.fromResult(engineOf(policy).prepare(overrides))))

/** Runs on the simulator's clock, which jumps from timer to timer by itself: for thousands of calls. */
export const simulated = (name: string, body: Body) =>
  it.effect(name, () => new VirtualTime().run(Random.withSeed(Effect.scoped(Effect.gen(body)), name), Effect.void))

/** Starts the call every `every` ms for `during` ms, whether or not earlier ones have ended, and gives their results. */
export const offer = Effect.fnUntraced(function* (
  every: number,
  during: number,
  call: Effect.Effect<unknown, unknown>
) {
  const fibers = []
  for (let time = 0; time < during; time += every) {
    fibers.push(yield* Effect.forkChild(resultOf(call), { startImmediately: true }))
    yield* Effect.sleep(every)
  }
  return yield* Fiber.joinAll(fibers)
})

/** Makes the call this many times at once, and gives the results. */
export const burstOf = (calls: number, call: Effect.Effect<unknown, unknown>) =>
  Effect.replicateEffect(resultOf(call), calls, { concurrency: "unbounded" })

/** Has this many callers each make the call again and again, for `during` ms. */
export const keepBusy = (callers: number, during: number, call: Effect.Effect<unknown, unknown>) =>
  Effect.replicateEffect(Effect.forever(Effect.catch(call, () => Effect.sleep(10))), callers, {
    concurrency: "unbounded"
  }).pipe(Effect.timeoutOption(during), Effect.asVoid)
