/** The last good answer for each key, bounded in number and age, for `Fallback.lastKnown`. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { nowOf } from "../schedules/internal/time.ts"
import type { InvalidPolicy } from "./Errors.ts"
import { LinkedList, type ListNode } from "./internal/collections/LinkedList.ts"
import { checkOptions } from "./internal/options/check.ts"
import * as F from "./internal/options/fields.ts"
import { merge } from "./internal/options/merge.ts"
import { uniqueKey } from "./internal/service.ts"

/** An old answer. It is wrapped so that it cannot pass for a fresh one. */
export class Stale<out A> {
  readonly _tag = "Stale"
  readonly value: A
  readonly age: Duration.Duration

  constructor(value: A, age: Duration.Duration) {
    this.value = value
    this.age = age
  }
}

export const isStale = <A>(answer: A): answer is Extract<A, Stale<unknown>> => answer instanceof Stale

export interface Options {
  /** When it is full, the oldest answer goes. Default: 1,000. */
  readonly maxEntries?: number | undefined
  /** An older answer is never served. Default: 5 minutes. */
  readonly maxAge?: Duration.Input | undefined
}

export interface LastKnown<in out A> {
  /** `askedAt`, in monotonic milliseconds, keeps a slow answer from replacing a newer one or undoing `invalidate`. */
  readonly set: (key: string, value: A, askedAt?: number) => Effect.Effect<void>
  /** Forgets a key whose value is known to be wrong now. */
  readonly invalidate: (key: string) => Effect.Effect<void>
  readonly getUnsafe: (key: string, clock: Clock.Clock) => Stale<A> | undefined
}

const Options = Schema.Struct({
  maxEntries: Schema.optionalKey(F.whole(1)),
  maxAge: Schema.optionalKey(F.duration("above 0", "or Infinity"))
})

interface Entry<A> {
  readonly key: string
  /** None for a key that was invalidated. */
  readonly answer: Option.Option<A>
  readonly askedAt: number
  readonly at: number
}

const create = <A>({ maxEntries = 1_000, maxAge = 300_000 }: typeof Options.Type): LastKnown<A> => {
  const byAge = new LinkedList<Entry<A>>()
  const byKey = new Map<string, ListNode<Entry<A>>>()
  const forget = (key: string): void => {
    const place = byKey.get(key)
    if (place) byAge.leave(place)
    byKey.delete(key)
  }
  const record = (key: string, answer: Option.Option<A>, asked?: number): Effect.Effect<void> =>
    Effect.map(Clock.Clock, (clock) => {
      const at = nowOf(clock)
      const askedAt = asked ?? at
      if (askedAt < (byKey.get(key)?.value.askedAt ?? askedAt)) return
      forget(key)
      while (byAge.first && (byAge.size >= maxEntries || at - byAge.first.at > maxAge)) forget(byAge.first.key)
      byKey.set(key, byAge.join({ key, answer, askedAt, at }))
    })
  return {
    set: (key, value, askedAt) => record(key, Option.some(value), askedAt),
    invalidate: (key) => record(key, Option.none()),
    getUnsafe: (key, clock) => {
      const entry = byKey.get(key)?.value
      if (entry === undefined || Option.isNone(entry.answer)) return undefined
      const age = nowOf(clock) - entry.at
      return age <= maxAge ? new Stale(entry.answer.value, Duration.millis(age)) : undefined
    }
  }
}

const makeNamed = <A>(policy: string, options: Options): Effect.Effect<LastKnown<A>, InvalidPolicy> =>
  Effect.suspend(() =>
    Effect.map(Effect.fromResult(checkOptions(policy, Options, merge({}, { ...options }))), create<A>)
  )

/**
 * ```ts
 * const rates = yield* LastKnown.make<number>({ maxAge: "1 minute" })
 * const rate = yield* fetchRate(pair).pipe(Rates.protectWith({ fallback: Fallback.lastKnown(rates, pair) }))
 * ```
 */
export const make = <A>(options: Options = {}): Effect.Effect<LastKnown<A>, InvalidPolicy> =>
  makeNamed("lastKnown", options)

export interface ServiceClass<Self, Name extends string, A>
  extends Context.ServiceClass<Self, `${Name}#${number}`, LastKnown<A>> {
  readonly layer: Layer.Layer<Self, InvalidPolicy>
}

/** `make`, as a service with a Layer. */
export const Service =
  <Self, A>() =>
  <const Name extends string>(name: Name, options: Options = {}): ServiceClass<Self, Name, A> => {
    const key = Context.Service<Self, LastKnown<A>>()(uniqueKey(name))
    return Object.assign(key, { layer: Layer.effect(key, makeNamed<A>(name, options)) })
  }
