/** Takes a policy out of a test's way, or puts its breaker where the test needs it. */
import * as Clock from "effect/Clock"
import * as ConfigProvider from "effect/ConfigProvider"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import { check, checkedMillis } from "../../schedules/internal/arguments.ts"
import { nowOf } from "../../schedules/internal/time.ts"
import * as Balancer from "../Balancer.ts"
import type { BreakerState } from "../Events.ts"
import { engineOf, findEngine } from "../engine/handle.ts"
import { CurrentRegistry, Registry } from "../internal/Registry.ts"
import { declaredOptions } from "../internal/service.ts"
import * as Policy from "../Policy.ts"
import type { Breaker } from "../patterns/circuitBreaker/Breaker.ts"
import { circuitBreaker } from "../patterns/circuitBreaker/index.ts"

/** Every pattern is there and none is used, so that code which reads the policy's controls still finds them. */
const unusedPatterns = { timeout: false, circuitBreaker: {}, bulkhead: {}, rateLimit: { limit: 1, per: 1 } } as const

/** Adapters such as the outbox act on a call's outcome, so it must be what the real policy would find. */
const judgementOf = (service: object): Pick<Policy.Options, "expected" | "classify"> =>
  Struct.pick((declaredOptions(service) ?? {}) as Policy.Options, ["expected", "classify"])

const standIn = (service: Context.Key<unknown, unknown>, target: unknown) => {
  const options = { ...unusedPatterns, ...judgementOf(service), name: service.key.replace(/#\d+$/, "") }
  if (!("callWith" in service)) return Policy.make(options)
  const targets = target === undefined ? (declaredOptions(service) as Balancer.Options | undefined)?.targets : [target]
  check(Array.isArray(targets), "target", target, "one to call, since the balancer's own are not a plain list")
  return Balancer.make({ ...options, targets: targets as ReadonlyArray<unknown> })
}

/**
 * A Layer for any `Policy.Service` under which each call runs once, at once, with no timeout or limit. It needs nothing
 * that the real Layer needs, and takes no configuration. The caller's own deadline and `fallback` still apply.
 * It keeps `expected` and `classify`, unless the service's options are an Effect. A `Balancer.Service` calls
 * `target`, or else the first of its list.
 *
 * ```ts
 * decide(id).pipe(Effect.provide(TestPolicy.passThrough(Risk)))
 * ```
 */
export const passThrough = <Self, Shape extends Policy.Policy<unknown>>(
  service: Context.Key<Self, Shape>,
  options: { readonly target?: Shape extends Balancer.Balancer<infer Target, unknown> ? Target : never } = {}
): Layer.Layer<Self> =>
  Layer.effect(
    service,
    Effect.suspend(
      (): Effect.Effect<Policy.Policy<unknown>, unknown, Scope.Scope> => standIn(service, options.target)
    ).pipe(
      Effect.provideServiceEffect(
        CurrentRegistry,
        Effect.sync(() => new Registry())
      ),
      Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromUnknown({})),
      Effect.orDie,
      Effect.map((policy) => {
        engineOf(policy).bypassPatterns()
        return policy as Shape
      })
    )
  )

export interface BreakerOptions {
  /** The breaker of this key. By default, that of calls with no key. */
  readonly key?: string | undefined
  /** With `"Open"`: for how long. By default, its own `openFor`. */
  readonly openFor?: Duration.Input | undefined
}

interface Protector {
  readonly name: string
  readonly protect: unknown
}

const states = ["Closed", "Open", "HalfOpen", "ForcedOpen", "Disabled", "MetricsOnly"]

const enter = (protector: Protector, state: BreakerState, { key, openFor }: BreakerOptions) =>
  Effect.withFiberSucceed((fiber) => {
    const breaker = findEngine(protector)?.find(circuitBreaker) as Breaker
    check(breaker !== undefined, "the policy", protector.name, "one that has a circuit breaker")
    check(states.includes(state), "state", state, states.join(", "))
    const wait = openFor === undefined ? undefined : checkedMillis("openFor", openFor)
    const circuit = breaker.circuits.acquire(key, { now: () => nowOf(fiber.getRef(Clock.Clock)) })
    // A breaker is half-open once its wait is over.
    if (state === "Open" || state === "HalfOpen")
      circuit.open("Manual", fiber.context, undefined, state === "Open" ? wait : 0)
    else circuit.enter(state, "Manual")
    breaker.circuits.release(circuit)
  })

/**
 * Puts the breaker of a policy, or a standalone one, in any state, from which it goes on as if it had got there itself:
 * an open breaker admits probes after its wait. Give the instance or its service class.
 *
 * ```ts
 * yield* TestPolicy.setBreaker(Risk, "Open", { openFor: "5 seconds" })
 * ```
 */
export const setBreaker = <R = never>(
  target: Protector | Effect.Effect<Protector, never, R>,
  state: BreakerState,
  options: BreakerOptions = {}
): Effect.Effect<void, never, R> =>
  Effect.flatMap(
    Effect.isEffect(target) ? (target as Effect.Effect<Protector, never, R>) : Effect.succeed(target),
    (protector) => enter(protector, state, options)
  )
