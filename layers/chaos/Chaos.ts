/**
 * Injects faults into the calls that policies protect. They strike innermost, in place of your own effect, so the
 * timeout, the bulkhead, retry and the breaker all see them.
 *
 * ```ts
 * const chaos = Chaos.layer({ seed: 1, faults: [{ policy: "risk", rate: 0.2, latency: "2 seconds" }] })
 * program.pipe(Effect.provide(Layer.mergeAll(Risk.layer, chaos)))
 * ```
 */

import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { forEachPolicy, type Policy, registryLayer } from "../../src/extend/Extension.ts"
import * as F from "../../src/extend/Options.ts"
import { type Guard, type Permit, Position } from "../../src/extend/Pattern.ts"
import * as Outcome from "../../src/Outcome.ts"
import type { Fault as AnyFault, Controls, Options } from "./Fault.ts"
import { type Injector, makeInjector } from "./Injector.ts"
import { commonFields, makeCheck, type Rule, text } from "./rules.ts"

interface Aim {
  /** The name of a policy, or of a standalone pattern. By default every policy, and no standalone pattern. */
  readonly policy?: string | undefined
  /** Only calls with this `key`. */
  readonly key?: string | undefined
}

/** An injected `error` or `result` is not checked against the call's type. A `status` is an `InjectedFault`. */
export interface Fault extends AnyFault, Aim {}

/** What `error: true` and `status` fail with. Policies classify it by its status, as they do a real response. */
export class InjectedFault extends Schema.TaggedError<InjectedFault>()("InjectedFault", {
  policy: Schema.String,
  status: Schema.optional(Schema.Int),
  retryAfter: Schema.optional(Schema.Duration)
}) {
  override get message(): string {
    return `${this.policy}: injected fault${this.status === undefined ? "" : ` with status ${this.status}`}`
  }
}

/** Switches the faults of `layer` while the program runs. */
export class Switch extends Context.Service<Switch, Controls<Fault>>()("effect-resilience/Chaos") {}

const check = makeCheck<Rule & Aim>("chaos", {
  ...commonFields,
  status: Schema.optional(F.whole(400, 599)),
  policy: Schema.optional(text),
  key: Schema.optional(text)
})

const injecting = ({ inject }: Injector<Rule & Aim>, { name, kind }: Policy): Guard => {
  // Standalone patterns are piped around one another, so each would strike the same call again.
  const isStandalone = kind !== "Policy" && kind !== "Configured"
  const permit: Permit = {
    start: (attempt, work) =>
      inject({
        matches: ({ policy, key }) =>
          (policy === undefined ? !isStandalone : policy === name) && (key === undefined || key === attempt.key),
        call: work,
        callAndDiscard: Effect.map(work, Outcome.discard),
        error: (error) => Effect.fail(error === true ? new InjectedFault({ policy: name }) : error),
        result: Effect.succeed,
        status: (status, { retryAfter }) =>
          Effect.fail(
            new InjectedFault({
              policy: name,
              status,
              retryAfter: retryAfter === undefined ? undefined : Duration.millis(retryAfter)
            })
          )
      })
  }
  return { enter: () => permit }
}

const make = Effect.fnUntraced(function* (options: Options<Fault>) {
  const injector = yield* makeInjector(check, options)
  // A policy may be built at any time, so a misspelt name is certain only at the end.
  const unmet = new Set(injector.rules().flatMap(({ policy }) => policy ?? []))
  yield* Effect.addFinalizer(() =>
    Effect.forEach(unmet, (name) => Effect.logWarning(`chaos: no policy named "${name}" was ever built`))
  )
  yield* forEachPolicy((policy) => {
    unmet.delete(policy.name)
    return policy.attach(injecting(injector, policy), Position.work)
  })
  return injector.controls
})

/** Takes effect wherever it stands among the policies' Layers: provided to them, merged with them or above them. */
export const layer = (options: Options<Fault> = {}): Layer.Layer<Switch, InvalidPolicy> =>
  Layer.provideMerge(Layer.effect(Switch, make(options)), registryLayer)
