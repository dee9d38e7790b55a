// Decides which attempts are struck, and strikes them.
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { InvalidPolicy } from "../../src/Errors.ts"
import type { Controls } from "./Fault.ts"
import { type Check, endingsOf, type Rule } from "./rules.ts"

/** One attempt, and how each kind of fault looks to its caller. */
export interface Target<R, A, E> {
  readonly matches: (rule: R) => boolean
  readonly call: Effect.Effect<A, E>
  /** Makes the real call, and frees whatever its answer holds. */
  readonly callAndDiscard: Effect.Effect<unknown, E>
  readonly error: (error: unknown) => Effect.Effect<A, E>
  readonly result: (result: unknown) => Effect.Effect<A, E>
  readonly status: (status: number, rule: R) => Effect.Effect<A, E>
}

export interface Injector<R> {
  readonly controls: Controls<unknown>
  readonly rules: () => ReadonlyArray<R>
  readonly inject: <A, E>(target: Target<R, A, E>) => Effect.Effect<A, E>
}

const endWith = <R extends Rule, A, E>(rule: R, target: Target<R, A, E>): Effect.Effect<A, E> => {
  if (rule.status !== undefined) return target.status(rule.status, rule)
  if (rule.error !== undefined) return target.error(rule.error)
  if (rule.defect !== undefined) return Effect.die(rule.defect === true ? new Error("injected defect") : rule.defect)
  return rule.hang ? Effect.never : target.result(rule.result)
}

const strike = <R extends Rule, A, E>(struck: ReadonlyArray<R>, target: Target<R, A, E>): Effect.Effect<A, E> => {
  const delay = (afterCall: boolean) => {
    const millis = struck.reduce((sum, rule) => sum + (!!rule.afterCall === afterCall ? (rule.latency ?? 0) : 0), 0)
    return millis > 0 ? Effect.sleep(millis) : Effect.void
  }
  const ending = struck.find((rule) => endingsOf(rule).length > 0)
  const answer: Effect.Effect<Effect.Effect<A, E>> =
    ending === undefined
      ? Effect.exit(target.call)
      : Effect.map(ending.afterCall ? Effect.ignore(target.callAndDiscard) : Effect.void, () => endWith(ending, target))
  return delay(false).pipe(Effect.andThen(answer), Effect.tap(delay(true)), Effect.flatten)
}

export const makeInjector = <R extends Rule>(
  check: Check<R>,
  options: unknown
): Effect.Effect<Injector<R>, InvalidPolicy> =>
  Effect.gen(function* () {
    let { faults: rules = [], enabled = true, seed } = yield* Effect.fromResult(check(options))
    const seeded = seed === undefined ? undefined : yield* Random.withSeed(Random.Random, seed)
    const tally = { matched: 0, injected: 0 }
    const switchTo = (on: boolean) =>
      Effect.sync(() => {
        enabled = on
      })

    const inject = <A, E>(target: Target<R, A, E>) =>
      Effect.withFiber((fiber) => {
        const matching = enabled ? rules.filter(target.matches) : []
        if (matching.length === 0) return target.call
        const random = seeded ?? fiber.getRef(Random.Random)
        const struck = matching.filter(({ rate = 1 }) => random.nextDoubleUnsafe() < rate)
        tally.matched++
        if (struck.length === 0) return target.call
        tally.injected++
        return Effect.andThen(Effect.annotateCurrentSpan("resilience.chaos", true), strike(struck, target))
      })

    const controls: Controls<unknown> = {
      enable: switchTo(true),
      disable: switchTo(false),
      isEnabled: Effect.sync(() => enabled),
      setFaults: (faults) =>
        Effect.map(Effect.fromResult(check({ faults })), (settings) => {
          rules = settings.faults ?? []
        }),
      tally: Effect.sync(() => ({ ...tally }))
    }
    return { controls, inject, rules: () => rules }
  })
