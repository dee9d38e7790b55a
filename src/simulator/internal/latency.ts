// The distributions of a worker's time per attempt, each fitted to the two figures that people know: mean and p99.
import type { Distribution } from "../Scenario.ts"

/** Draws from 0 (inclusive) to 1 (exclusive). */
export type Chance = () => number

export interface Latency {
  readonly mean: number
  readonly draw: (chance: Chance) => number
}

interface Family {
  /** The p99 as a multiple of the mean, when the scenario gives none. */
  readonly usualRatio: number
  /** The largest such multiple that the family can have. Absent when it has no shape to fit. */
  readonly maxRatio?: number
  /** A draw whose mean is 1. */
  readonly shape: (ratio: number) => (chance: Chance) => number
}

const normalP99 = 2.3263478740408408

const drawNormal = (chance: Chance) => Math.sqrt(-2 * Math.log(1 - chance())) * Math.cos(2 * Math.PI * chance())

/** Solves (1 - x) × 100^x = ratio, on the side where it rises, for x = 1 / the Pareto index. */
const paretoExponent = (ratio: number) => {
  let low = 0
  let high = 1 - 1 / Math.log(100)
  while (high - low > 1e-9) {
    const middle = (low + high) / 2
    if ((1 - middle) * 100 ** middle < ratio) low = middle
    else high = middle
  }
  return low
}

export const families: Record<Distribution, Family> = {
  constant: { usualRatio: 1, shape: () => () => 1 },
  exponential: { usualRatio: Math.log(100), shape: () => (chance) => -Math.log(1 - chance()) },
  uniform: {
    usualRatio: 1.49,
    maxRatio: 1.98,
    shape: (ratio) => (chance) => 1 + ((2 * chance() - 1) * (ratio - 1)) / 0.98
  },
  lognormal: {
    usualRatio: 2.5,
    maxRatio: 14,
    shape: (ratio) => {
      const sigma = normalP99 - Math.sqrt(normalP99 ** 2 - 2 * Math.log(ratio))
      return (chance) => Math.exp(sigma * drawNormal(chance) - sigma ** 2 / 2)
    }
  },
  pareto: {
    usualRatio: 4,
    maxRatio: 7,
    shape: (ratio) => {
      const exponent = paretoExponent(ratio)
      return (chance) => (1 - exponent) / (1 - chance()) ** exponent
    }
  }
}

export const makeLatency = (distribution: Distribution, mean: number, p99: number | undefined): Latency => {
  const { shape, usualRatio } = families[distribution]
  const draw = shape(p99 === undefined ? usualRatio : p99 / mean)
  return { mean, draw: (chance) => mean * draw(chance) }
}
