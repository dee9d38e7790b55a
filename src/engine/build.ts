import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { InvalidPolicy } from "../Errors.ts"
import type { Definition, Pattern } from "../extend/Definition.ts"
import { Catalog } from "../internal/options/Catalog.ts"
import { isSection } from "../internal/options/merge.ts"
import { type Problem, problem } from "../internal/options/problems.ts"
import { environmentOverrides } from "../internal/overrides/environment.ts"
import { registry } from "../internal/Registry.ts"
import { Timers } from "../internal/time/Timers.ts"
import { Declaration, type Parts } from "./Declaration.ts"
import { Engine } from "./Engine.ts"
import { findEngine } from "./handle.ts"

export interface Blueprint extends Omit<Parts, "name" | "shared"> {
  readonly name: unknown
  /** For a standalone pattern: the section that its options go in. */
  readonly section?: string | undefined
  readonly perKey?: unknown
  /** Problems that the caller has found, to report with the rest. */
  readonly found?: ReadonlyArray<Problem>
}

/** A name that files and environment variables can spell, and that no field of a snapshot has. */
const patternName = /^(?!(?:name|patterns|attempts|fallbacks|repeats)$)[a-z][a-zA-Z0-9]*$/

const isPattern = (value: unknown): value is Pattern => isSection(value) && isSection(value.definition)

/** Makes each entry of `patterns` a section like any other. */
const withListedPatterns = (blueprint: Blueprint): Blueprint => {
  const { patterns = [], ...options }: Record<string, unknown> = blueprint.options
  if (!Array.isArray(patterns) || !patterns.every(isPattern)) {
    const allowed = "a list of patterns, each called with its options, such as [quota({ limit: 5 })]"
    return { ...blueprint, options, found: [problem("patterns", patterns, allowed)] }
  }
  if (patterns.length === 0) return { ...blueprint, options }
  const definitions = [...blueprint.definitions]
  const found: Array<Problem> = []
  for (const { definition, options: own } of patterns) {
    const { name } = definition
    const taken = blueprint.catalog.shape.fields?.has(name) || definitions.some((other) => other.name === name)
    if (taken || !patternName.test(name)) {
      found.push(problem("patterns", name, "names in camel case, which no other pattern or option of the policy has"))
    } else {
      definitions.push(definition)
      options[name] = own
    }
  }
  return { ...blueprint, options, definitions, found, catalog: Catalog.of(definitions) }
}

const sharedInstance = (definition: Definition, given: unknown): object | undefined => {
  const owner = findEngine(given)
  return owner && !owner.timed ? owner.slots.get(definition.name) : definition.adopt?.(given)
}

const declare = (blueprint: Blueprint, name: string): Declaration => {
  const options = { ...blueprint.options }
  const shared: Record<string, object> = {}
  for (const definition of blueprint.definitions) {
    const instance = definition.options?.repeats ? undefined : sharedInstance(definition, options[definition.name])
    if (instance === undefined) continue
    shared[definition.name] = instance
    delete options[definition.name]
  }
  return new Declaration({ ...blueprint, name, options, shared })
}

/** A standalone pattern's user wrote `failureRate`, not `circuitBreaker.failureRate`. */
const asWritten = (found: Problem, section: string | undefined): Problem =>
  found.option.startsWith(`${section}.`) ? { ...found, option: found.option.slice(`${section}.`.length) } : found

/** Checks the options, applies the environment's, and starts an engine that closes with the scope. */
export const build: (blueprint: Blueprint) => Effect.Effect<Engine, InvalidPolicy, Scope.Scope> = Effect.fnUntraced(
  function* (given) {
    const blueprint = withListedPatterns(given)
    const { kind, name, section, perKey = false, found = [] } = blueprint
    const named = Predicate.isString(name) && name.trim() !== ""
    const declaration = declare(blueprint, named ? name : kind)
    const environment = yield* environmentOverrides(declaration.name, declaration.catalog.shape, declaration.options)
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

    const engine = new Engine(declaration, environment, initial.success)
    if (perKey === true) for (const slot of engine.slots.values()) slot.perKey = true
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
