/**
 * A policy over several replicas or providers. Retries, hedges, their budget and a rate limit are for the whole, and
 * the breaker, throttle and bulkhead for each target:
 *
 *     fallback → deadline → coalesce → retry → hedge → balancer → breaker → throttle → bulkhead → rate limit → timeout
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { InvalidPolicy, type NoTargets, type ResilienceError } from "./Errors.ts"
import * as Adapter from "./extend/Adapter.ts"
import type { Call } from "./extend/contract.ts"
import type { Fallback } from "./Fallback.ts"
import { makeService, type UserEffect } from "./internal/service.ts"
import { CurrentTimeLimit } from "./internal/time/TimeLimit.ts"
import * as Policy from "./Policy.ts"
import { choiceAround } from "./patterns/balancer/Choice.ts"
import { follow } from "./patterns/balancer/follow.ts"
import { balancer as definition } from "./patterns/balancer/index.ts"
import type { BalancerOptions } from "./patterns/balancer/options.ts"
import type { Router } from "./patterns/balancer/Router.ts"
import type { BalancerSnapshot, TargetSnapshot, TargetState } from "./patterns/balancer/snapshot.ts"
import type { ActualCost } from "./RateLimiter.ts"

export type { BalancerSnapshot, TargetSnapshot, TargetState }

/** A list, or a stream of whole lists. Targets that stay from one list to the next keep their state. */
export type Targets<Target, R = never> = ReadonlyArray<Target> | Stream.Stream<ReadonlyArray<Target>, unknown, R>

export interface TargetOptions<Target, R = never> {
  readonly targets: Targets<Target, R>
  /** They take calls only while the others cannot. */
  readonly standby?: Targets<Target, R> | undefined
  /** Names a target in snapshots, metrics and events. Default: its origin, name or address, with no credential. */
  readonly label?: ((target: NoInfer<Target>) => string) | undefined
}

export interface Options<Target = unknown, R = never> extends Policy.Options, TargetOptions<Target, R> {
  /** How outliers are ejected and brought back. */
  readonly balancer?: BalancerOptions | undefined
}

export interface Snapshot extends Policy.Snapshot {
  readonly balancer: BalancerSnapshot
}

/** Runs the function for each attempt, with that attempt's target. */
export type Caller<Target, Failure, Needs = never> = <A, E, R>(
  work: (target: Target) => Effect.Effect<A, E, R>
) => Effect.Effect<A, E | Failure, R | Needs>

/** As `protectWith`. A `key` picks the rate limit and the retry budget: the rest of the state is by target. */
export interface CallWith<Target, Failure, Needs = never> {
  /** The options come before the work, so the parameter of `actualCost` needs its type written. */
  <Seen>(
    options: Policy.CallOptions & { readonly actualCost: ActualCost<Seen>; readonly fallback?: undefined }
  ): <A extends Seen, E, R>(
    work: (target: Target) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E | Failure, R | Needs>
  (options: Policy.CallOptions & { readonly fallback?: undefined }): Caller<Target, Failure, Needs>
  <Handled, B, E2, R2, Seen>(
    options: Policy.CallOptions & { readonly fallback: Fallback<Handled, B, E2, R2, Seen> }
  ): <A extends Seen, E, R>(
    work: (target: Target) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A | B, Exclude<E | Failure, Handled> | E2, R | R2 | Needs>
  <B, E2, R2>(
    options: Policy.CallOptions & { readonly fallback: (error: ResilienceError) => Effect.Effect<B, E2, R2> }
  ): <A, E, R>(
    work: (target: Target) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A | B, Exclude<E, ResilienceError> | E2, R | R2 | Needs>
}

interface Calls<Target, Failure, Needs = never> {
  readonly call: Caller<Target, Failure, Needs>
  readonly callWith: CallWith<Target, Failure, Needs>
  /** The running attempt's target, for work that reaches the balancer as a policy, as a stream does. Elsewhere it dies. */
  readonly target: Effect.Effect<Target, never, Needs>
}

/** A running balancer. It is also a policy, so whatever takes a policy takes it. */
export interface Balancer<Target, Failure> extends Policy.Policy<Failure>, Calls<Target, Failure> {
  readonly snapshot: Effect.Effect<Snapshot>
  /** For an adapter: the target of an attempt that `Adapter.run` started, even after it has ended. */
  readonly targetOf: (attempt: Adapter.Attempt) => Target
}

/** A balancer, or the class that `Service` made, which then becomes a need. */
export type BalancerOrService<Target, Failure, Needs> =
  Balancer<Target, Failure> | Effect.Effect<Balancer<Target, Failure>, never, Needs>

export type ErrorsOf<Given> = Policy.ErrorsOf<Given> | NoTargets

/** The balancer that these options make: the controls of its patterns are known to be there. */
export type Of<Target, Given> = Balancer<Target, ErrorsOf<Given>> &
  Pick<Policy.Of<Given>, "circuitBreaker" | "bulkhead" | "rateLimit">

export const isBalancer = <Failure>(policy: Adapter.Protector<Failure>): policy is Balancer<unknown, Failure> =>
  Predicate.hasProperty(policy, "targetOf")

/** Values are left out of the error, since they may hold credentials. */
const checkTargets = (name: string, given: TargetOptions<unknown, unknown>): Effect.Effect<void, InvalidPolicy> => {
  const { targets, standby = [], label = String } = given
  const wrong = (option: string, value: unknown, allowed: string) => ({ option, value: typeof value, allowed })
  const problems = [
    ...Object.entries({ targets, standby })
      .filter(([, list]) => !Array.isArray(list) && !Stream.isStream(list))
      .map(([option, list]) => wrong(option, list, "a list, or a Stream of lists")),
    ...(Predicate.isFunction(label) ? [] : [wrong("label", label, "a function from a target to text")])
  ]
  return problems.length === 0 ? Effect.void : Effect.fail(new InvalidPolicy({ policy: String(name), problems }))
}

const makeBalancer = Effect.fnUntraced(function* (given: Options & { readonly name: string }) {
  const { targets, standby = [], label, balancer = {}, patterns = [], ...options } = given
  yield* checkTargets(given.name, given)
  const listed = Array.isArray(patterns) ? [{ definition, options: balancer }, ...patterns] : patterns
  const policy: Policy.Policy<unknown> = yield* Policy.make({ ...options, patterns: listed } as never)
  const running = Adapter.inspect(policy)
  const router = running.find(definition) as Router
  if (label) router.targets.chosenLabel = (target) => Adapter.redact(String(label(target)))
  for (const [role, list] of [["targets", targets] as const, ["standby", standby] as const]) {
    if (Stream.isStream(list)) yield* follow(given.name, router, role, list)
    else router.targets.update(role, list as ReadonlyArray<unknown>)
  }

  const targetOf = (attempt: Call | undefined): unknown => {
    // A test may have bypassed the patterns.
    const found =
      choiceAround(attempt, running)?.target ?? (attempt?.policy === running ? router.targets.all()[0] : undefined)
    if (found === undefined) throw new Error(`${given.name}: there is a target only within a call of this balancer`)
    return found.value
  }
  const withTarget = (work: (target: unknown) => UserEffect): UserEffect =>
    Effect.withFiber((fiber) => work(targetOf(fiber.getRef(CurrentTimeLimit).nearestAttempt as Call | undefined)))
  return Object.assign(policy, {
    targetOf,
    target: withTarget(Effect.succeed),
    call: (work: never) => policy.protect(withTarget(work)),
    callWith: (options: Policy.CallOptions) => (work: never) => policy.protectWith(options)(withTarget(work))
  })
})

type Named = Options<unknown, unknown> & { readonly name: string }

/** `label` is checked apart, since only `TargetOptions` knows what it takes. */
type WithAnyLabel<Shape> = Omit<Shape, "label"> & { readonly label?: unknown }

type Checked<Target, R, Given, Shape> = TargetOptions<Target, R> & Policy.Checked<Given, WithAnyLabel<Shape>>

/**
 * A balancer as a scoped value.
 *
 * ```ts
 * const inventory = yield* Balancer.make({ ...Policy.adaptive, name: "inventory", idempotent: true, targets: [a, b] })
 * yield* inventory.call((target) => stockAt(target))
 * ```
 */
export const make = makeBalancer as never as <Target, const Given extends WithAnyLabel<Named>, R = never>(
  options: Checked<Target, R, Given, Named>
) => Effect.Effect<Of<Target, Given>, InvalidPolicy, Scope.Scope | R>

export interface ServiceClass<Self, Name extends string, Target, Given, E, R>
  extends Policy.ServiceClass<Self, Name, Of<Target, Given>, ErrorsOf<Given>, E, R>,
    Calls<Target, ErrorsOf<Given>, Self> {}

type Unnamed = Options<unknown, unknown>

/**
 * A balancer as a service. The options may be an Effect. Its needs, and those of a stream of targets, become the Layer's.
 *
 * ```ts
 * class Inventory extends Balancer.Service<Inventory>()("inventory", { targets: ["http://a", "http://b"] }) {}
 *
 * Inventory.call(stockAt).pipe(Effect.provide(Inventory.layer))
 * ```
 */
export const Service: <Self>() => {
  <const Name extends string, Target, const Given extends WithAnyLabel<Unnamed>, E, R, R2 = never>(
    name: Name,
    options: Effect.Effect<Given & TargetOptions<Target, R2>, E, R> &
      NoInfer<Effect.Effect<Policy.Checked<Given, WithAnyLabel<Unnamed>>, E, R>>
  ): ServiceClass<Self, Name, Target, Given, E, R | R2>
  <const Name extends string, Target, const Given extends WithAnyLabel<Unnamed>, R = never>(
    name: Name,
    options: Checked<Target, R, Given, Unnamed>
  ): ServiceClass<Self, Name, Target, Given, never, R>
} = () => (name: string, options: unknown) => {
  const service: Effect.Effect<Balancer<unknown, unknown>> = makeService(makeBalancer)()(name, options)
  return Object.assign(service, {
    target: Effect.flatMap(service, ({ target }) => target),
    call: (work: never) => Effect.flatMap(service, ({ call }) => call(work)),
    callWith: (options: Policy.CallOptions) => (work: never) =>
      Effect.flatMap(service, ({ callWith }) => callWith(options)(work))
  }) as never
}
