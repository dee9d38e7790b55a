// Never run: types.test.ts has tsc check it. An expect-error comment on a line that compiles is itself an error.
import { type Context, Effect, type Layer, Schedule, type Scope } from "effect"
import * as R from "effect-resilience"
import { Backoff, RetryAfter, RetryBudget } from "effect-resilience/schedules"
import { expectTypeOf } from "vitest"

const { Bulkhead, CircuitBreaker, Deadline, Fallback, Policy, RateLimiter, Retry, Timeout } = R

type Boom = { readonly _tag: "Boom" }
type NotFound = { readonly _tag: "NotFound" }
type Own = Boom | NotFound
type Timed = R.TimedOut | R.DeadlineExceeded
type Db = { readonly db: true }

declare const work: Effect.Effect<number, Own, Db>
declare const made: <A>(make: Effect.Effect<A, R.InvalidPolicy, Scope.Scope>) => A
declare const errorsOf: <E>(effect: Effect.Effect<unknown, E, unknown>) => [E]
declare const flag: boolean
const name = "p"

// The error type holds DeadlineExceeded and exactly the errors of the patterns configured.
class Risk extends Policy.Service<Risk>()("risk", {
  idempotent: true,
  deadline: "3 seconds",
  timeout: "800 millis",
  retry: { maxAttempts: 3 },
  circuitBreaker: { slowCall: { after: "500 millis", rate: 0.8 } },
  bulkhead: { maxConcurrent: 30, maxWait: "50 millis" },
  expected: ["NotFound"]
}) {}
type Scored = Effect.Effect<number, Own | Timed | R.CircuitOpen | R.BulkheadFull, Db | Risk>
expectTypeOf(work.pipe(Risk.protect)).toEqualTypeOf<Scored>()
expectTypeOf(work.pipe(Risk.protectWith({ key: "eu", cost: 2, idempotent: false }))).toEqualTypeOf<Scored>()
expectTypeOf(Risk.layer).toEqualTypeOf<Layer.Layer<Risk, R.InvalidPolicy>>()
const score = Effect.fn(function* (_id: string) {
  return yield* work
}, Risk.protect)
expectTypeOf(score("id")).toEqualTypeOf<Scored>()

const rateLimit = { limit: 1, per: "1 second" } as const
expectTypeOf(errorsOf(made(Policy.make({ name })).protect(work))).toEqualTypeOf<[Own | Timed]>()
expectTypeOf(errorsOf(made(Policy.make({ name, timeout: false })).protect(work))).toEqualTypeOf<
  [Own | R.DeadlineExceeded]
>()
expectTypeOf(errorsOf(made(Policy.make({ name, rateLimit })).protect(work))).toEqualTypeOf<
  [Own | Timed | R.RateLimited]
>()
expectTypeOf(errorsOf(made(Policy.make({ name, bulkhead: undefined })).protect(work))).toEqualTypeOf<[Own | Timed]>()

const adaptive = made(Policy.make({ ...Policy.adaptive, name, idempotent: true }))
expectTypeOf(errorsOf(adaptive.protect(work))).toEqualTypeOf<
  [Own | Timed | R.CircuitOpen | R.BulkheadFull | R.Throttled]
>()
expectTypeOf(errorsOf(made(Policy.make({ name, throttle: {} })).protect(work))).toEqualTypeOf<
  [Own | Timed | R.Throttled]
>()
const hedgedOnly = made(Policy.make({ name, idempotent: true, hedge: {}, throttle: false }))
expectTypeOf(errorsOf(hedgedOnly.protect(work))).toEqualTypeOf<[Own | Timed]>()
expectTypeOf(work.pipe(R.Priority.set("low"), R.Tenant.set("a"))).toEqualTypeOf<typeof work>()

// What may be on counts as on.
const maybe = made(Policy.make({ name, timeout: flag ? false : 100, bulkhead: flag ? {} : undefined }))
expectTypeOf(errorsOf(maybe.protect(work))).toEqualTypeOf<[Own | Timed | R.BulkheadFull]>()
declare const unknownOptions: R.Policy.Options & { readonly name: string; readonly idempotent: boolean }
expectTypeOf(errorsOf(made(Policy.make(unknownOptions)).protect(work))).toEqualTypeOf<
  [Own | Exclude<R.ResilienceError, R.NoTargets>]
>()

// Standalone patterns add their own error and no other.
expectTypeOf(errorsOf(made(CircuitBreaker.make()).protect(work))).toEqualTypeOf<[Own | R.CircuitOpen]>()
expectTypeOf(errorsOf(made(Bulkhead.make()).protect(work))).toEqualTypeOf<[Own | R.BulkheadFull]>()
expectTypeOf(errorsOf(made(RateLimiter.make(rateLimit)).protect(work))).toEqualTypeOf<[Own | R.RateLimited]>()
expectTypeOf(errorsOf(made(Retry.make({ idempotent: true })).protect(work))).toEqualTypeOf<[Own]>()
expectTypeOf(errorsOf(work.pipe(Timeout.after(1)))).toEqualTypeOf<[Own | R.TimedOut]>()
expectTypeOf(errorsOf(work.pipe(Deadline.within(1)))).toEqualTypeOf<[Own | R.DeadlineExceeded]>()
expectTypeOf(made(CircuitBreaker.make()).state).toEqualTypeOf<
  Effect.Effect<"Closed" | "Open" | "HalfOpen" | "ForcedOpen" | "Disabled" | "MetricsOnly">
>()

// A shared instance brings its error, and the needs of the options become the Layer's.
class Shared extends CircuitBreaker.Service<Shared>()("shared") {}
const sharing = Shared.use((circuitBreaker) => Effect.succeed({ circuitBreaker }))
class Reads extends Policy.Service<Reads>()("reads", sharing) {}
expectTypeOf(Reads.layer).toEqualTypeOf<Layer.Layer<Reads, R.InvalidPolicy, Shared>>()
expectTypeOf(errorsOf(Reads.protect(work))).toEqualTypeOf<[Own | Timed | R.CircuitOpen]>()
expectTypeOf<Context.Service.Shape<typeof Reads>["circuitBreaker"]>().not.toBeNullable()

// A fallback takes our errors and those that it names out of the type. The rest stay.
expectTypeOf(work.pipe(Risk.protectWith({ fallback: Fallback.value("none") }))).toEqualTypeOf<
  Effect.Effect<number | "none", Own, Db | Risk>
>()
expectTypeOf(errorsOf(work.pipe(Risk.protectWith({ fallback: Fallback.value(0, { on: ["Boom"] }) })))).toEqualTypeOf<
  [NotFound]
>()
expectTypeOf(errorsOf(work.pipe(Risk.protectWith({ fallback: () => Effect.fail("no" as const) })))).toEqualTypeOf<
  [Own | "no"]
>()
const onFailure = Fallback.value(0, { on: "failure" })
expectTypeOf(errorsOf(work.pipe(Risk.protectWith({ fallback: onFailure })))).toEqualTypeOf<[Own]>()
const onPredicate = Fallback.orElse((error) => Effect.succeed(error), { on: (error) => error instanceof Error })
expectTypeOf(onPredicate).toEqualTypeOf<R.Fallback.Fallback<R.ResilienceError, unknown>>()
const byTag = Fallback.byTag({ CircuitOpen: () => Effect.succeed(0), Boom: () => Effect.succeed(1) })
expectTypeOf(errorsOf(work.pipe(Risk.protectWith({ fallback: byTag })))).toEqualTypeOf<
  [NotFound | Timed | R.BulkheadFull]
>()
const lastKnown = Fallback.lastKnown(made(R.LastKnown.make<number>()), "key")
expectTypeOf(work.pipe(Risk.protectWith({ fallback: lastKnown }))).toEqualTypeOf<
  Effect.Effect<number | R.LastKnown.Stale<number>, Effect.Error<Scored>, Db | Risk>
>()

// The schedules add nothing to a plain Effect.retry.
const schedule = Backoff.exponential().pipe(RetryAfter.honour(), RetryBudget.limit(made(RetryBudget.make())))
expectTypeOf(Effect.retry(work, schedule)).toEqualTypeOf<typeof work>()

// @ts-expect-error retry without idempotent
Policy.make({ name, retry: {} })
// @ts-expect-error the same in a service
Policy.Service<Risk>()(name, { retry: {} })
// @ts-expect-error the same in options from an Effect
Policy.Service<Risk>()(name, Effect.succeed({ retry: {} }))
// @ts-expect-error the same alone
Retry.make({})
// @ts-expect-error hedge without idempotent
Policy.make({ name, hedge: {} })
// @ts-expect-error the preset without idempotent
Policy.make({ ...Policy.adaptive, name })
// @ts-expect-error a priority that is not one of ours
Risk.protectWith({ priority: "urgent" })
// @ts-expect-error a misspelt option of a tenant
Policy.make({ name, bulkhead: { tenants: { a: { weight: 1, wieght: 2 } } } })
// @ts-expect-error a misspelt option
Policy.make({ name, timeuot: 1 })
// @ts-expect-error a misspelt option in a section
Policy.Service<Risk>()(name, { bulkhead: { maxConcurrent: 1, maxWiat: 1 } })
// @ts-expect-error a misspelt option two sections deep
Policy.make({ name, circuitBreaker: { slowCall: { after: 1, rat: 1 } } })
// @ts-expect-error a misspelt option in a further limit
Policy.make({ name, rateLimit: { ...rateLimit, also: { day: { limit: 1, per: 1, acrosKeys: true } } } })
// @ts-expect-error a misspelt option from an Effect
Policy.Service<Risk>()(name, Effect.succeed({ timeout: 1, deadlin: 1 }))
// @ts-expect-error a misspelt option of a standalone pattern
CircuitBreaker.make({ failureRat: 0.5 })
// @ts-expect-error a misspelt option of a call
Risk.protectWith({ kye: "eu" })
// @ts-expect-error a rate limit needs `per`
Policy.make({ name, rateLimit: { limit: 1 } })
// @ts-expect-error a window of two kinds
Policy.make({ name, circuitBreaker: { window: { consecutive: 3, calls: 10 } } })
// @ts-expect-error an instance of another pattern
Policy.make({ name, bulkhead: made(CircuitBreaker.make()) })
// @ts-expect-error a schedule that can fail would add to the error type
Policy.make({ name, idempotent: true, retry: { maxAttempts: 2, schedule: Schedule.cron("* * * * *") } })
// @ts-expect-error a store of another type
Effect.succeed("text").pipe(Risk.protectWith({ fallback: lastKnown }))
// @ts-expect-error the Layer was not provided
Effect.runPromise(Risk.protect(Effect.void))
