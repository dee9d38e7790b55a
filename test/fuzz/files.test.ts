// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the files' placeholders
// Files that are nearly right give a clear refusal or a sound result, never a defect or a hang.
import { writeFileSync } from "node:fs"
import { inspect } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Result } from "effect"
import { Policy } from "effect-resilience"
import { PolicyFile } from "effect-resilience/layers/config"
import { Simulator } from "effect-resilience/simulator"
import { chooseScenarios } from "../../cli/simulate/scenarios.ts"
import { withEnvironment, write } from "../layers/config/files.ts"
import { range } from "../support/harness.ts"
import { chance, oddValues } from "./chance.ts"

/** Gives each input in turn. A defect fails the test and names its input. Both kinds of ending must be common. */
const survives = Effect.fnUntraced(function* <Input, A>(
  inputs: ReadonlyArray<Input>,
  use: (input: Input) => Effect.Effect<A, { readonly message: string }>,
  check: (value: A, input: Input) => void
) {
  let accepted = 0
  for (const input of inputs) {
    const result = yield* Effect.result(Effect.suspend(() => use(input))).pipe(
      Effect.catchDefect((cause) => Effect.die(new Error(`Crashed on ${inspect(input, { depth: 9 })}`, { cause })))
    )
    if (Result.isSuccess(result)) check(result.success, input)
    else expect(result.failure.message, inspect(input)).toMatch(/\w+ \w+/)
    if (Result.isSuccess(result)) accepted++
  }
  expect(accepted / inputs.length).toSatisfy((share: number) => share > 0.01 && share < 0.99)
})

describe("placeholders", () => {
  const pieces = ["${", "${", "}", "}", ":", "$", "{", "a", "b", "N", "1", "s", ".", "[0]", "${a}", "${b}", "${N}"]
  const odd = ["${}", "${:}", "${__proto__}", "${constructor:x}", "${ }", "${a.}", "${[}", "${GONE:1}"]

  it.effect("of any shape are filled in, left as text or refused", () => {
    const { text } = chance("placeholders")
    const path = write({ "policies.properties": "" })
    const value = () => text([...pieces, ...pieces, ...odd], 5)
    const files = range(500).map(() => `a=${value()}\nb=${value()}\nresilience.p.expected=Tag${value()}`)
    const load = (file: string) => {
      writeFileSync(path, file)
      return PolicyFile.load(path).pipe(withEnvironment({ N: "7" }))
    }
    return survives(files, load, ({ policies }, file) => expect(String(policies.p?.expected), file).toMatch(/^Tag/))
  })
})

describe("scenarios", () => {
  const sound = {
    duration: "2s",
    warmUp: 100,
    step: "500ms",
    clients: 2,
    dependency: {
      workers: 2,
      queue: 5,
      latency: { distribution: "pareto", mean: 20, p99: 60 },
      tail: { rate: 0.1, factor: 3 },
      quota: { limit: 9, per: "1s", burst: 2, retryAfter: true }
    },
    load: [{ rate: 10, burst: 2, from: 0, until: "1s", patience: 90, slowdown: 2, tenant: "a", key: "k", cost: 1 }],
    faults: [{ from: 300, until: 600, hangs: 0.2, latency: 5, failures: { rate: 0.5, status: 503, after: 1 } }]
  }
  const pathsIn = (value: unknown): Array<Array<string>> =>
    typeof value === "object"
      ? Object.entries(value as object).flatMap(([key, inner]) => [
          [key],
          ...pathsIn(inner).map((path) => [key, ...path])
        ])
      : []
  const replaced = (whole: unknown, [key, ...rest]: Array<string>, value: unknown): unknown =>
    key === undefined
      ? value
      : Object.assign(structuredClone(whole as object), {
          [key]: replaced(Reflect.get(whole as object, key), rest, value)
        })

  it.effect(
    "with any value in any field are refused, or run and account for every call",
    () => {
      const scenarios = pathsIn(sound).flatMap((path) => oddValues.map((value) => replaced(sound, path, value)))
      const run = (scenario: unknown) =>
        Effect.flatMap(Simulator.check(scenario), (checked) => Simulator.run(Policy.make({ name: "p" }), checked))
      return survives(scenarios, run, (result, scenario) => {
        const { calls, succeeded, reached, sent } = result
        expect(
          [calls, succeeded, reached, sent].every(Number.isSafeInteger) && succeeded <= calls,
          inspect(scenario)
        ).toBe(true)
      })
    },
    120_000
  )

  const yaml =
    "duration: 2s\ndependency:\n  latency: &usual { mean: 20ms }\nload:\n  - rate: 10\nfaults:\n  - { from: 1s, latency: *usual }\n"
  const pieces = [
    ..."{}[]:,-\"'#&*!|>\n\t\\%",
    "",
    "",
    "",
    "  ",
    "---\n",
    "*usual",
    "<<: ",
    "null",
    "1e999",
    "\u0000",
    "\ud800"
  ]

  // In a file, a time needs its unit.
  const json = JSON.stringify(sound).replace(
    /"(duration|warmUp|step|clockSkew|mean|p99|from|until|patience|latency|after)":(\d+)/g,
    '"$1":"$2ms"'
  )

  for (const [name, whole] of Object.entries({ "a.yml": yaml, "a.json": json })) {
    it.effect(`in a damaged ${name} are refused, or pass their check`, () => {
      const { damage } = chance(name)
      const path = write({ [name]: "" })
      const read = (file: string) => {
        writeFileSync(path, file)
        return chooseScenarios([path], {} as never, undefined)
      }
      const files = range(600).map((index) => damage(index % 2 ? whole : damage(whole, pieces), pieces))
      return survives(files, read, (scenarios, file) => expect(scenarios[0], file).toHaveProperty("dependency.latency"))
    })
  }
})
