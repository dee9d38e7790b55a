import { Effect, Random } from "effect"

/** Seeded ways to make input that is nearly right. */
export const chance = (seed: string) => {
  const random = Effect.runSync(Random.withSeed(Random.Random, seed))
  const below = (bound: number) => Math.floor(random.nextDoubleUnsafe() * bound)
  const pick = <A>(choices: ReadonlyArray<A>) => choices[below(choices.length)] as A
  const text = (pieces: ReadonlyArray<string>, most: number) =>
    Array.from({ length: below(most + 1) }, () => pick(pieces)).join("")
  /** Replaces up to three characters with a piece. */
  const damage = (whole: string, pieces: ReadonlyArray<string>) => {
    const at = below(whole.length + 1)
    return whole.slice(0, at) + pick(pieces) + whole.slice(at + below(4))
  }
  return { below, pick, text, damage }
}

export const oddValues: ReadonlyArray<unknown> = [
  ...[undefined, null, true, 0, -0, -1, 0.5, 1, 3, 1e-9, 1e21, 2 ** 53, Number.NaN, Infinity, -Infinity, 10n, -1n],
  ...["", " ", "1", "1e3", "2s", "-2 seconds", "Infinity", "constructor", "__proto__", "\u0000", "9".repeat(400)],
  ...[[], [1], [1, 2], [1, 2, 3], [Infinity, -Infinity], [[]], [null], {}, { seconds: 1 }, { seconds: "1" }],
  ...[{ seconds: 1e308, weeks: -1e308 }, { nanoseconds: 0.5 }, Object.create(null), new Date(0), new Map()],
  ...[Symbol("odd"), () => 1]
]
