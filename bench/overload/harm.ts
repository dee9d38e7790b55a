// Whether `Policy.adaptive` leaves a drawn world worse off than a bare timeout does.
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Result, Simulator } from "effect-resilience/simulator"
import type { Figure } from "./judging.ts"
import type { World } from "./worlds.ts"

export const runWorld = (world: World, patterns: Policy.Options, seed: number): Effect.Effect<Result, unknown> => {
  const { timeout, idempotent, scenario } = world
  return Simulator.run(Policy.make({ ...patterns, name: "judged", timeout, idempotent }), scenario, { seed })
}

type Totals = Pick<Result, "succeeded" | "goodput" | "successRate">

export const compare = (world: World, ours: Totals, bare: Totals): ReadonlyArray<Figure> => {
  // A run that beats the estimate of what was possible raises it, so the two runs share the higher.
  const possible = Math.max(...[ours, bare].map(({ succeeded, goodput }) => succeeded / goodput || 0))
  const lost = (100 * (bare.succeeded - ours.succeeded)) / possible
  const allowed = bare.successRate > 0.99 ? 0.5 : world.refusesForFree ? 8 : 4
  const harm: Figure = { name: "points below bare", value: lost, goal: ["at most", allowed] }
  // Where even sending everything gets less than 80% from a server that refuses for free, no client can get more.
  const floor = world.refusesForFree ? Math.min(0.8, bare.goodput - allowed / 100) : 0.8
  return world.overloaded ? [harm, { name: "goodput", value: ours.goodput, goal: ["at least", floor] }] : [harm]
}

export const judgeWorld = Effect.fnUntraced(function* (world: World, seed: number) {
  const [ours, bare] = [yield* runWorld(world, Policy.adaptive, seed), yield* runWorld(world, {}, seed)]
  return { ours, bare, figures: compare(world, ours, bare) }
})
