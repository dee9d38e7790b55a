// From `--scenario`, the scaling flags and a trace to scenarios that are known to be sound.
import { existsSync } from "node:fs"
import { parse } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { readDocuments } from "../../layers/config/source/documents.ts"
import { isSection } from "../../src/extend/Options.ts"
import { type Scenario, Scenarios, Simulator, type Time } from "../../src/simulator/index.ts"
import { BadRequest } from "./BadRequest.ts"
import { busiest, type Replay, withReplay } from "./trace/replay.ts"

/** As the user typed it: the scenario's check names what is wrong with it. */
type Scale = Readonly<Record<keyof Scenarios.Scale, unknown>>

const builtIns = new Map(Object.entries(Scenarios.all))

const checked = (scenario: unknown, origin: string) =>
  Effect.mapError(Simulator.check(scenario), ({ message }) => new BadRequest({ message: `${origin}${message}` }))

/** In code a number is milliseconds, but nobody who writes `duration: 60` means that. As text, a time needs its unit. */
const numbersAsText = (value: unknown): unknown => {
  if (typeof value === "number") return String(value)
  if (Array.isArray(value)) return value.map(numbersAsText)
  return isSection(value)
    ? Object.fromEntries(Object.entries(value).map(([name, field]) => [name, numbersAsText(field)]))
    : value
}

const fromFile = Effect.fnUntraced(function* (path: string, replay: Replay | undefined) {
  if (!existsSync(path)) {
    const known = [...builtIns.keys()].join(", ")
    return yield* new BadRequest({ message: `--scenario ${path} is neither a file nor one of ${known}` })
  }
  const read = yield* Effect.mapError(readDocuments(path), ({ message }) => new BadRequest({ message }))
  const documents = read.filter(Predicate.isNotNullish)
  if (documents.length === 0) return yield* new BadRequest({ message: `${path} holds no scenario` })
  return yield* Effect.forEach(documents, (document, index) => {
    const name = `${parse(path).name}${documents.length > 1 ? `-${index + 1}` : ""}`
    if (!isSection(document)) return checked(document, `${path}: `)
    const scenario = { name, ...(numbersAsText(document) as object) } as Scenario
    return checked(replay ? withReplay(scenario, replay) : scenario, `${path}: `)
  })
})

/** As many as a scenario may have. */
const mostWorkers = 1_000_000

/** The dependency coped with the trace as it was recorded, so by default it has workers for the busiest moment. */
const forReplay = (builtIn: Scenarios.BuiltIn, given: Scenarios.Scale, replay: Replay): Scenario => {
  const scale = { ...given, rate: replay.rate, duration: replay.duration, latency: replay.latency ?? given.latency }
  const { workers = 1, latency } = Scenarios.healthy(scale).dependency
  const mean = Scenarios.toMillis((latency as { mean: Time }).mean) ?? 0
  const peak = busiest(replay, mean)
  // Three standard deviations more, for calls that bunch by chance.
  const needed = Math.min(mostWorkers, Math.max(workers, Math.ceil(peak + 3 * Math.sqrt(peak))))
  return withReplay(builtIn({ ...scale, workers: given.workers ?? needed }), replay)
}

const withDistinctNames = (scenarios: ReadonlyArray<Scenario>) => {
  const taken = new Set<string>()
  return scenarios.map((scenario) => {
    const given = scenario.name || "scenario"
    let name = given
    for (let number = 2; taken.has(name); number++) name = `${given.slice(0, 90)} (${number})`
    taken.add(name)
    return { ...scenario, name }
  })
}

export const chooseScenarios = (
  asked: ReadonlyArray<string>,
  scale: Scale,
  replay: Replay | undefined
): Effect.Effect<ReadonlyArray<Scenario>, BadRequest> => {
  const names = asked.length > 0 ? [...new Set(asked)] : replay ? ["healthy"] : [...builtIns.keys()]
  const forBuiltIns = replay ? { ...scale, rate: undefined, duration: undefined } : scale
  if (!names.some((name) => builtIns.has(name)) && Object.values(forBuiltIns).some(Predicate.isNotUndefined)) {
    const message =
      "Flags such as --rps and --workers scale the built-in scenarios only. For a scenario file, change the file."
    return Effect.fail(new BadRequest({ message }))
  }
  for (const flag of ["latency", "p99", "duration"] as const) {
    if (!(Number(scale[flag]) > 0)) continue
    const message = `--${flag} ${scale[flag]} needs a unit, as in ${scale[flag]}s or ${scale[flag]}ms`
    return Effect.fail(new BadRequest({ message }))
  }
  if (replay?.latency !== undefined && (scale.latency ?? scale.p99 ?? scale.distribution) !== undefined) {
    const message =
      "The trace has its own latencies. To use --latency, --p99 or --distribution, add --column latency=none."
    return Effect.fail(new BadRequest({ message }))
  }
  const load = (name: string) => {
    const builtIn = builtIns.get(name)
    if (builtIn === undefined) return fromFile(name, replay)
    const given = scale as Scenarios.Scale
    return Effect.map(checked(replay ? forReplay(builtIn, given, replay) : builtIn(given), ""), (one) => [one])
  }
  return Effect.map(Effect.forEach(names, load), (lists) => withDistinctNames(lists.flat()))
}
