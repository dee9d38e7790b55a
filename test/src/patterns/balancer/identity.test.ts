import { describe, expect } from "@effect/vitest"
import { Effect, Redacted } from "effect"
import { Balancer } from "../../../../src/index.ts"
import { range, test } from "../../../support/harness.ts"

const snapshotOf = (options: Balancer.TargetOptions<unknown>) =>
  Effect.flatMap(Balancer.make({ ...options, name: "named" }), ({ snapshot }) =>
    Effect.map(snapshot, (all) => all.balancer)
  )

const labelsOf = (...targets: Array<unknown>) =>
  Effect.map(snapshotOf({ targets }), (snapshot) => snapshot.targets.map(({ label }) => label))

class Client {
  readonly #id: number

  constructor(id: number) {
    this.#id = id
  }

  get secret(): number {
    return this.#id
  }
}

describe("targets", () => {
  test("that are equal as data count once, and instances only if they are the same", function* () {
    const client = new Client(1)
    const cyclic: Record<string, unknown> = { name: "loop" }
    cyclic.self = cyclic
    const data = () => [new URL("http://a"), { host: "b", port: 1, tags: ["x"] }, client, cyclic]
    expect(yield* labelsOf(...data(), ...data(), new Client(2))).toEqual([
      "http://a",
      "b:1",
      "target",
      "loop",
      "target#5"
    ])
    const both = yield* snapshotOf({ targets: ["a"], standby: ["a", "b"] })
    expect(both.targets).toMatchObject([{ standby: false }, { standby: true }])
  })

  test("are labelled by origin, name or address", function* () {
    const named = ["eu-west-1", "10.0.0.1:80", "[::1]:80", 7, { name: "primary" }, { url: new URL("http://c/x") }]
    expect(yield* labelsOf(...named, "http://c/y")).toEqual([
      "eu-west-1",
      "10.0.0.1:80",
      "[::1]:80",
      "7",
      "primary",
      "http://c",
      "http://c#7"
    ])
  })

  test("show no credential", function* () {
    const labels = yield* labelsOf(
      "postgres://me:hunter2@db:5432/app",
      new URL("https://me:hunter2@a/v3/hunter2?key=hunter2#hunter2"),
      "redis://:hunter2/x?y@b",
      "me:hunter2",
      "me:hunter2@c",
      "sk-hunter2",
      "hunter2hunter2hunter2",
      "hunter2a-0000-4000-8000-000000000000",
      Redacted.make("hunter2"),
      { apiKey: "hunter2" },
      { url: "http://hunter2@d", password: "hunter2" },
      null,
      Object.create(null)
    )
    expect(labels).toHaveLength(13)
    expect(labels.slice(0, 2)).toEqual(["postgres://db:5432", "https://a"])
    expect(labels.join()).not.toContain("hunter2")
    expect(JSON.stringify(yield* snapshotOf({ targets: ["http://me:hunter2@a"], label: String }))).not.toContain(
      "hunter2"
    )
  })

  test("are shown in bounded number and length", function* () {
    const { size, targets } = yield* snapshotOf({ targets: range(1000), label: () => "long ".repeat(100) })
    expect([size, targets.length, new Set(targets.map(({ label }) => label)).size]).toEqual([1000, 100, 100])
    expect(Math.max(...targets.map(({ label }) => label.length))).toBeLessThan(70)
  })
})
