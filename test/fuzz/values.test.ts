// What we parse ourselves gives a clear refusal or a sound value, whatever the input.
import { inspect } from "node:util"
import { Cause, Effect, Exit } from "effect"
import { Headers } from "effect/http"
import { Deadline, InvalidPolicy, Policy, Timeout } from "effect-resilience"
import { describe, expect, it } from "vitest"
import { formatTimeout, readTimeout, timeout } from "../../layers/http/WireHeaders.ts"
import { readMillis } from "../../src/internal/options/durations.ts"
import { range } from "../support/harness.ts"
import { chance, oddValues } from "./chance.ts"

const numberPieces = [..."0123456789", "000", "999999", ".", "-", "+", "e", "x", " ", "\t", "\n", ",", "٣", "１"]

describe("the deadline header", () => {
  const read = (value: string) => readTimeout(Headers.fromInput({ [timeout]: value }))

  it("is read only if it is 1 to 12 digits, as exactly that number", () => {
    const { text } = chance("header")
    const values = range(20_000).map(() => text(numberPieces, 8))
    const isDigits = (value: string) => value !== "" && [...value].every((one) => "0123456789".includes(one))
    const expected = (value: string) => (isDigits(value) && value.length <= 12 ? Number(BigInt(value)) : undefined)
    expect(values.filter((value) => read(value) !== expected(value))).toEqual([])
    expect(values.filter((value) => read(value) !== undefined).length).toBeGreaterThan(1_000)
  })

  it("is written so that it can be read, and never promises more than is left", () => {
    const { below } = chance("written")
    const spans = [Infinity, -Infinity, ...range(5_000).map(() => (below(2_000) - 100) * 10 ** (below(30) - 8))]
    expect(spans.filter((left) => !((read(formatTimeout(left)) ?? Number.NaN) <= Math.max(0, left)))).toEqual([])
  })
})

describe("a duration", () => {
  const units = { ms: 1, " millis": 1, s: 1e3, " Seconds": 1e3, m: 6e4, h: 36e5, " days": 864e5 }
  const pieces = [...numberPieces, ...Object.keys(units), ..."PTDHMSµ", "infinity", "constructor", "İ"]

  it("in several parts is their sum", () => {
    const { below, pick } = chance("sums")
    for (const _ of range(2_000)) {
      const parts = range(1 + below(3)).map(() => [below(4_000) / 4, ...pick(Object.entries(units))] as const)
      const text = parts.map(([amount, unit]) => amount + unit).join(pick(["", " "]))
      expect(readMillis(text), text).toBe(parts.reduce((sum, [amount, , millis]) => sum + amount * millis, 0))
    }
  })

  it("from any text is refused, or is 0 or more, and endless only if it says so", () => {
    const { text, damage, pick } = chance("text")
    const texts = range(15_000).flatMap(() => [text(pieces, 6), damage(pick(["1m30s", "P1DT2H3M4.5S"]), pieces)])
    const unsound = [...texts, "1".repeat(1e6), "1 ".repeat(1e5)].filter((written) => {
      const millis = readMillis(written)
      if (millis === undefined) return false
      if (millis === Infinity) return written.trim() !== "infinity"
      return !(millis >= 0) || /[-+,x٣１]/.test(written) || !/\d/.test(written)
    })
    expect(unsound).toEqual([])
    expect(texts.filter((written) => readMillis(written) !== undefined).length).toBeGreaterThan(1_000)
  })

  it.each(oddValues.map((value) => [inspect(value).slice(0, 40), value]))(
    "given in code as %s is used, or refused by name",
    async (_, value) => {
      const duration = value as number
      const uses: Array<Effect.Effect<unknown, unknown>> = [
        Effect.scoped(
          Effect.flatMap(Policy.make({ name: "p", timeout: duration }), (made) => made.protect(Effect.void))
        ),
        Deadline.within(Effect.void, duration),
        Timeout.after(Effect.void, duration)
      ]
      for (const use of uses) {
        const exit = await Effect.runPromiseExit(use)
        const error = Exit.isFailure(exit) ? (Cause.squash(exit.cause) as { _tag?: string }) : undefined
        if (error instanceof InvalidPolicy) expect(error.message).toMatch(/(timeout|duration) is .*; allowed: /s)
        else expect(error?._tag ?? error).toBeOneOf([undefined, "TimedOut", "DeadlineExceeded"])
      }
    }
  )
})
