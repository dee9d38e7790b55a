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

interface Blueprint {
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

const uncalled = new WeakSet<Engine>()

/** Whether a call has started under this policy, so that a Layer which comes only now has come too late for it. */
export const hasBeenCalled = (engine: Engine): boolean => !uncalled.has(engine)

const watchForFirstCall = (engine: Engine): void => {
  uncalled.add(engine)
  const undo = engine.wholeCall.decorate((inner) => (call, next) => {
    uncalled.delete(engine)
    undo()
    return inner(call, next)
  })
}

/** Checks the options, applies the environment's, and starts an engine that closes with the scope. */
export const build: (blueprint: Blueprint) => Effect.Effect<Engine, InvalidPolicy, Scope.Scope> = Effect.fnUntraced(
  function* ({ kind, name, options, makers, section, perKey = false, found = [] }) {
    const named = Predicate.isString(name) && name.trim() !== ""
    const declaration = new Declaration(kind, named ? name : kind, options)
    const environment = yield* environmentOverrides(declaration.name, declaration.options)
    const resolved = declaration.resolve(environment)
    // The environment may set part of a section whose rest is in a file. The policy then starts from its code alone.
    const initial = Result.orElse(resolved, () => declaration.resolve())
    const beside = [
      ...found,
      ...(named ? [] : [problem("name", name, "a string that is not empty")]),
      ...(Predicate.isBoolean(perKey) ? [] : [problem("perKey", perKey, "true or false")])
    ]
    const unresolved = Result.isFailure(resolved) ? resolved.failure.problems : []
    const refuse = (problems: ReadonlyArray<Problem>): InvalidPolicy =>
      new InvalidPolicy({
        policy: declaration.name,
        problems: [...beside, ...problems.map((found) => asWritten(found, section))]
      })
    if (Result.isFailure(initial) || beside.length > 0) return yield* refuse(unresolved)

    const engine = new Engine(declaration, environment, initial.success, makers)
    watchForFirstCall(engine)
    const { circuitBreaker, bulkhead, rateLimit } = engine.patterns
    for (const pattern of [circuitBreaker, bulkhead, rateLimit]) if (pattern && perKey === true) pattern.perKey = true
    yield* Effect.mapError((yield* registry).join(engine), (error) => {
      // What was wrong before a file was applied, and still is, is not the file's doing.
      const lasting = unresolved.filter((early) =>
        error.problems.some(({ option, value }) => option === early.option && value === early.value)
      )
      return lasting.length > 0 ? refuse(lasting) : error
    })
    if (unresolved.length > 0) {
      // A file's Layer that is merged beside this one has yet to start.
      yield* Effect.yieldNow
      if (engine.settings === initial.success) return yield* refuse(unresolved)
    }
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
