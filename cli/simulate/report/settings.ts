// Policies and scenarios as words, so that a reader needs neither file.
import { createRequire } from "node:module"
import * as Predicate from "effect/Predicate"
import { isSection, type Written } from "../../../src/extend/Options.ts"
import { type Load, type Scenario, Scenarios, type Time } from "../../../src/simulator/index.ts"
import type { Run } from "../compare.ts"
import { isSteady, type Replay } from "../trace/replay.ts"
import { amount, counted, span, time } from "../units.ts"

/** Each value that is set, by its dotted name. An empty section switches a pattern on. */
const flatten = (section: object, prefix = ""): Array<readonly [name: string, value: unknown]> =>
  Object.entries(section).flatMap(([name, value]) => {
    if (value === undefined) return []
    const inner = isSection(value) ? flatten(value, `${prefix}${name}.`) : []
    return inner.length > 0 ? inner : [[prefix + name, isSection(value) ? "defaults" : value] as const]
  })

const textOf = (value: unknown, isTime: boolean): string => {
  const millis = isTime ? Scenarios.toMillis(value as Time) : undefined
  if (millis !== undefined && Number.isFinite(millis)) return span(millis)
  if (value === false) return "off"
  if (typeof value === "number") return String(+value.toFixed(3))
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "a function")
}

/** The schemas that a value may meet, with those among the members of its unions. */
const choicesOf = (schema: unknown): Array<Written> =>
  Predicate.isObject(schema) ? [schema, ...[schema.anyOf, schema.allOf].flat().flatMap(choicesOf)] : []

/** A loaded policy has its times as bare milliseconds. The published schema says which options those are. */
const isDuration = (option: string): boolean => {
  const { definitions } = createRequire(import.meta.url)("effect-resilience/policies.schema.json")
  const schemas = option
    .split(".")
    .reduce(
      (found, name) =>
        found.flatMap((schema) => choicesOf((schema.properties as Written)?.[name] ?? schema.additionalProperties)),
      choicesOf(definitions.policy)
    )
  return schemas.some(({ description }) => /\bduration\b/.test(String(description)))
}

export interface Setting {
  readonly name: string
  /** For each run. It is `undefined` where the run does not set it. */
  readonly values: ReadonlyArray<string | undefined>
}

export const settingsOf = (runs: ReadonlyArray<Run>): ReadonlyArray<Setting> => {
  const each = runs.map(({ options }) => new Map(flatten(options)))
  const names = [...new Set(each.flatMap((options) => [...options.keys()]))]
  return [...Map.groupBy(names, (name) => name.split(".")[0]).values()].flat().map((name) => ({
    name,
    values: each.map((options) => {
      if (options.has(name)) return textOf(options.get(name), isDuration(name))
      const pattern = name.split(".")[0]
      const sibling = [...options].find(([other]) => other.split(".")[0] === pattern)
      return sibling && sibling[1] !== false ? "default" : undefined
    })
  }))
}

const scenarioTimes = /(^|\.)(latency|mean|p99|after|retryAfter|per|patience|network|clockSkew|warmUp)$/

const fieldsOf = (section: object) =>
  flatten(section).map(([name, value]) => {
    const words = name.replace(".", " ")
    return value === true || value === "true" ? words : `${words} ${textOf(value, scenarioTimes.test(name))}`
  })

const during = ({ from, until }: Pick<Load, "from" | "until">) => [
  ...(from === undefined ? [] : [`from ${textOf(from, true)}`]),
  ...(until === undefined ? [] : [`until ${textOf(until, true)}`])
]

const perSecond = (rate: number) => `${amount(rate)} ${rate === 1 ? "call" : "calls"} a second`

const loadText = ({ rate, burst, recorded, from, until, ...rest }: Load) => {
  const calls = [recorded && "the trace", rate && perSecond(Number(rate)), burst && `${counted(burst, "call")} at once`]
  return [[calls.filter(Boolean).join(" and "), ...during({ from, until })].join(" "), ...fieldsOf(rest)].join(", ")
}

/** With a trace's latencies, the dependency's one latency is only their mean. */
const dependencyText = ({ dependency }: Scenario, replay: Replay | undefined) => {
  if (replay?.latency === undefined) return fieldsOf(dependency).join(", ")
  return [
    ...fieldsOf({ ...dependency, latency: undefined }),
    `latency as recorded (mean ${time(replay.latency)})`
  ].join(", ")
}

const replicasText = (replicas: NonNullable<Scenario["replicas"]>) =>
  typeof replicas === "object"
    ? replicas.map((own, index) => `${index}: ${fieldsOf(own).join(", ") || "as the dependency"}`).join("; ")
    : String(replicas)

export const normalTraffic = (scenario: Scenario, replay: Replay | undefined): string => {
  const steady = [scenario.load].flat().filter(isSteady)
  const rate = replay?.rate ?? steady.reduce((sum, load) => sum + Number(load.rate), 0)
  const calls = rate > 0 ? `${perSecond(rate)} ${replay ? "on average" : "in normal times"}` : "no steady load"
  return `${calls}, for ${textOf(scenario.duration, true)}; dependency: ${dependencyText(scenario, replay)}`
}

export const scenarioFacts = (
  scenario: Scenario,
  replay: Replay | undefined
): ReadonlyArray<readonly [string, string]> => {
  const { duration, clients = 1, warmUp, clockSkew, replicas, faults = [] } = scenario
  const faultLines = faults.map(
    ({ from, until, ...fault }) => `${fieldsOf(fault).join(", ")} ${during({ from, until }).join(" ") || "throughout"}`
  )
  return [
    ["Run", [textOf(duration, true), counted(clients, "client"), ...fieldsOf({ warmUp, clockSkew })].join(", ")],
    ["Load", [scenario.load].flat().map(loadText).join("; ")],
    ["Dependency", dependencyText(scenario, replay)],
    ...(replicas === undefined ? [] : [["Replicas", replicasText(replicas)] as const]),
    ...(faults.length > 0 ? [["Faults", faultLines.join("; ")] as const] : [])
  ]
}
