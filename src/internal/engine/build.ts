import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { InvalidPolicy } from "../../Errors.ts"
import type { Written } from "../options/merge.ts"
import { type Problem, problem } from "../options/problems.ts"
import { environmentOverrides } from "../overrides/environment.ts"
import { Timers } from "../time/Timers.ts"
import { Declaration, type Kind } from "./Declaration.ts"
import { Engine } from "./Engine.ts"
import type { PatternMakers } from "./Patterns.ts"
import { registry } from "./Registry.ts"

export interface Blueprint {
  readonly kind: Kind
  readonly name: unknown
  readonly options: Written
  readonly makers: PatternMakers
  /** For a standalone pattern: the section that its options go in. */
  readonly section?: string | undefined
  readonly perKey?: unknown
  /** Problems that the caller has found, to report with the rest. */
  readonly found?: ReadonlyArray<Problem>
}

/** A standalone pattern's user wrote `failureRate`, not `circuitBreaker.failureRate`. */
const asWritten = (found: Problem, section: string | undefined): Problem =>
  found.option.startsWith(`${section}.`) ? { ...found, option: found.option.slice(`${section}.`.length) } : found

/** Checks the options, applies the environment's, and starts an engine that closes with the scope. */
export const build: (blueprint: Blueprint) => Effect.Effect<Engine, InvalidPolicy, Scope.Scope> = Effect.fnUntraced(
  function* ({ kind, name, options, makers, section, perKey = false, found = [] }) {
    const named = Predicate.isString(name) && name.trim() !== ""
    const declaration = new Declaration(kind, named ? name : kind, options)
    const environment = yield* environmentOverrides(declaration.name, declaration.options)
    const resolved = declaration.resolve(environment)
    const problems = [
      ...found,
      ...(named ? [] : [problem("name", name, "a string that is not empty")]),
      ...(Predicate.isBoolean(perKey) ? [] : [problem("perKey", perKey, "true or false")]),
      ...(Result.isFailure(resolved) ? resolved.failure.problems.map((found) => asWritten(found, section)) : [])
    ]
    if (Result.isFailure(resolved) || problems.length > 0) {
      return yield* new InvalidPolicy({ policy: declaration.name, problems })
    }

    const engine = new Engine(declaration, environment, resolved.success, makers)
    const { circuitBreaker, bulkhead, rateLimit } = engine.patterns
    for (const pattern of [circuitBreaker, bulkhead, rateLimit]) if (pattern && perKey === true) pattern.perKey = true
    yield* (yield* registry).join(engine)
    yield* Effect.addFinalizer(() =>
      Effect.withFiberSucceed((fiber) => {
        engine.close()
        Timers.of(fiber.getRef(Clock.Clock), fiber).stopIfIdle()
      })
    )
    return engine
  }
)

/** A standalone pattern is a policy with one section and no timeout. `beside` names its options that are the policy's. */
export const buildStandalone = (
  kind: Kind,
  section: keyof PatternMakers,
  makers: PatternMakers,
  written: object,
  beside: ReadonlyArray<string> = []
): Effect.Effect<Engine, InvalidPolicy, Scope.Scope> =>
  Effect.suspend(() => {
    const { name = section, perKey, maxKeys, ...rest }: Written = { ...written }
    const entries = Object.entries(rest)
    const own = Object.fromEntries(entries.filter(([option]) => !beside.includes(option)))
    const outside = Object.fromEntries(entries.filter(([option]) => beside.includes(option)))
    return build({
      kind,
      name,
      makers,
      section,
      perKey,
      options: { ...outside, maxKeys, timeout: false, [section]: own }
    })
  })
