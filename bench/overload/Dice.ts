import { Effect, Random } from "effect"

/** Draws the parts of a world from its seed. */
export class Dice {
  private readonly random: Random.Random

  constructor(seed: number) {
    this.random = Effect.runSync(Random.withSeed(Random.Random, `world ${seed}`))
  }

  chance(share: number): boolean {
    return this.random.nextDoubleUnsafe() < share
  }

  /** Each order of magnitude is as likely as the next. */
  between(low: number, high: number): number {
    return Number((low * (high / low) ** this.random.nextDoubleUnsafe()).toPrecision(3))
  }

  oneOf<const A>(choices: ReadonlyArray<A>): A {
    return choices[Math.floor(this.random.nextDoubleUnsafe() * choices.length)] as A
  }
}
