import { readFileSync } from "node:fs"
import { JsonSchema, Schema, SchemaRepresentation } from "effect"
import { describe, expect, it } from "vitest"
import { jsonSchema } from "../../../layers/config/jsonSchema.ts"
import { errorsOf, instance, policiesIn } from "./files.ts"

describe("our own format", () => {
  it.each([
    ["800ms", 800],
    ["2s", 2000],
    ["1.5s", 1500],
    ["2 seconds", 2000],
    ["PT2S", 2000],
    ["250", 250],
    ["0250", 250],
    ["{ seconds: 2 }", 2000],
    ["false", false]
  ])("reads the timeout %s", async (written, timeout) => {
    expect(await policiesIn(`resilience:\n  a:\n    timeout: ${written}`)).toEqual({ a: { timeout } })
  })

  it("applies defaults, every base in a chain, and the policy's own options together", async () => {
    const policies = await policiesIn(`
resilience:
  defaults: { timeout: 1s, retry: { maxAttempts: 4 } }
  bases:
    quick: { retry: { backoff: { initial: 20ms } }, timeout: 2s }
    web: { extends: quick, deadline: 5s }
  api.example.com: { extends: web, expected: [Gone] }
  bare:
    circuitBreaker:`)
    expect(policies).toEqual({
      "api.example.com": {
        timeout: 2000,
        deadline: 5000,
        retry: { maxAttempts: 4, backoff: { initial: 20 } },
        expected: ["Gone"]
      },
      bare: { timeout: 1000, retry: { maxAttempts: 4 }, circuitBreaker: {} }
    })
  })

  it("keeps a base's false and 0, and replaces its lists", async () => {
    const policies = await policiesIn(`
resilience:
  bases: { b: { budget: false, bulkhead: { maxQueue: 0 }, expected: [A, B] } }
  one: { extends: b, bulkhead: { maxConcurrent: 2 }, expected: [C] }
  two: { extends: b, expected: [] }`)
    expect(policies.one).toEqual({ budget: false, bulkhead: { maxQueue: 0, maxConcurrent: 2 }, expected: ["C"] })
    expect(policies.two?.expected).toEqual([])
  })

  it("lies over Resilience4j sections in the same file", async () => {
    const { shop } = await policiesIn(`${instance("retry", "maxAttempts: 5")}resilience.shop.deadline: 4s`)
    expect(shop).toMatchObject({ deadline: 4000, retry: { maxAttempts: 5 } })
  })

  it("says once that an application's own keys under `resilience` are not ours", async () => {
    const errors = await errorsOf("resilience: { enabled: true, retry: { tries: 3, pause-ms: 10 }, pool: { size: 4 } }")
    expect(errors.match(/policies\.yml: /g)).toHaveLength(1)
    expect(errors).toMatch(/4 keys, such as resilience\.enabled, .*the application's own.*another root/)
  })

  it("offers only the options that a file may set", async () => {
    const errors = await errorsOf("resilience.a: { retyr: {}, retry: { tries: 2 } }")
    expect(errors).toMatch(/retyr: no such option; the options here are timeout, .*budget, .*expected, order/)
    expect(errors).toMatch(/tries: no such option; the options here are maxAttempts, backoff, maxRetryAfter/)
  })

  it("lists every wrong option with its file, key and value, in unused bases too", async () => {
    const errors = await errorsOf(`
resilience:
  bases: { spare: { timeout: soon } }
  a: { circuitBreaker: { failureRate: 50 }, retyr: {}, idempotent: true }
  b: 7
  c: { extends: absent }`)
    expect(errors).toMatch(/policies\.yml: resilience\.bases\.spare\.timeout: is "soon"; allowed: a duration/)
    expect(errors).toMatch(/resilience\.a\.circuitBreaker\.failureRate: is 50; .*write 0\.5/)
    expect(errors).toMatch(/resilience\.a\.retyr: no such option/)
    expect(errors).toMatch(/resilience\.a\.idempotent: only code/)
    expect(errors).toMatch(/resilience\.b: is 7/)
    expect(errors).toMatch(/resilience\.c\.extends: there is no base called "absent"; there are: spare/)
  })

  it("refuses bases that form a cycle", async () => {
    expect(await errorsOf("resilience.bases: { a: { extends: b }, b: { extends: a } }")).toMatch(/cycle: a → b → a/)
  })
})

describe("the JSON Schema", () => {
  const shipped = JSON.parse(readFileSync("assets/policies.schema.json", "utf8"))

  it("is current (npm run schema)", () => {
    expect(shipped).toEqual(JSON.parse(JSON.stringify(jsonSchema())))
  })

  it("accepts a good policy, and refuses wrong values, unknown options and what only code can give", () => {
    const schema = SchemaRepresentation.fromJsonSchemaDocument(
      JsonSchema.fromSchemaDraft07({ ...shipped.definitions.policy, definitions: shipped.definitions }),
      {
        patterns: "apply"
      }
    )
    const accepts = (a: object) =>
      Schema.decodeUnknownResult(schema as Schema.Codec<unknown>)(a, { onExcessProperty: "error" })._tag === "Success"
    expect(
      accepts({ extends: "b", timeout: "2s", budget: false, retry: null, circuitBreaker: { openFor: { max: 9000 } } })
    ).toBe(true)
    for (const wrong of [
      { circuitBreaker: { failureRate: 50 } },
      { retyr: {} },
      { idempotent: true },
      { order: "first" }
    ]) {
      expect(accepts(wrong), JSON.stringify(wrong)).toBe(false)
    }
  })
})
