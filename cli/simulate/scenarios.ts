// From `--scenario` and the scaling flags to scenarios that are known to be sound.
import { existsSync } from "node:fs"
import { parse } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { readDocuments } from "../../layers/config/source/documents.ts"
import { type Scenario, Scenarios, Simulator } from "../../src/simulator/index.ts"
import { BadRequest } from "./BadRequest.ts"

const builtIns = new Map(Object.entries(Scenarios.all))

const checked = (scenario: unknown, origin: string) =>
  Effect.mapError(Simulator.check(scenario), ({ message }) => new BadRequest({ message: `${origin}${message}` }))

const fromFile = Effect.fnUntraced(function* (path: string) {
  if (!existsSync(path)) {
    const known = [...builtIns.keys()].join(", ")
    return yield* new BadRequest({ message: `--scenario ${path} is neither a file nor one of ${known}` })
  }
  const read = yield* Effect.mapError(readDocuments(path), ({ message }) => new BadRequest({ message }))
  const documents = read.filter(Predicate.isNotNullish)
  if (documents.length === 0) return yield* new BadRequest({ message: `${path} holds no scenario` })
  return yield* Effect.forEach(documents, (document, index) => {
    const name = `${parse(path).name}${documents.length > 1 ? `-${index + 1}` : ""}`
    return checked(Predicate.isObject(document) ? { name, ...document } : document, `${path}: `)
  })
})

/** `scale` is as the user typed it: the scenario's check names what is wrong with it. */
export const chooseScenarios = (
  asked: ReadonlyArray<string>,
  scale: Readonly<Record<keyof Scenarios.Scale, unknown>>
): Effect.Effect<ReadonlyArray<Scenario>, BadRequest> => {
  const names = asked.length > 0 ? [...new Set(asked)] : [...builtIns.keys()]
  if (!names.some((name) => builtIns.has(name)) && Object.values(scale).some(Predicate.isNotUndefined)) {
    const message = "Flags such as --rps scale the built-in scenarios only. For a scenario file, change the file."
    return Effect.fail(new BadRequest({ message }))
  }
  // Elsewhere a bare number is milliseconds, but nobody who types `--duration 60` means that.
  if (Number(scale.duration) > 0) {
    const message = `--duration ${scale.duration} needs a unit, as in ${scale.duration}s`
    return Effect.fail(new BadRequest({ message }))
  }
  const load = (name: string) => {
    const builtIn = builtIns.get(name)
    return builtIn ? Effect.map(checked(builtIn(scale as Scenarios.Scale), ""), (one) => [one]) : fromFile(name)
  }
  return Effect.map(Effect.forEach(names, load), (lists) => lists.flat())
}
