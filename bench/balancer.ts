// node --conditions=effect-resilience-source bench/balancer.ts [goals] [sockets] [picking] [--quick] [--seed=TEXT]
import { parseArgs } from "node:util"
import { Effect } from "effect"
import { Balancer, Policy } from "../src/index.ts"
import { cases, type Figures, healthy, measure, missesOf, policies, type World } from "./balancer/cases.ts"
import { contestants, overSockets } from "./balancer/sockets.ts"

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { quick: { type: "boolean" }, seed: { type: "string", default: "1" } }
})
const { quick, seed } = values

const percent = (share: number) => `${(share * 100).toFixed(2)}%`
const row = (...cells: Array<string>) => console.log(`| ${cells.join(" | ")} |`)
const heading = (title: string, ...columns: Array<string>) => {
  console.log(`\n${title}\n`)
  row(...columns)
  row(...columns.map(() => "-"))
}

const shapes: ReadonlyArray<Pick<World, "workers" | "latency" | "queue">> = [
  { workers: 8, latency: { mean: 50 } },
  { workers: 4, latency: { mean: 20, distribution: "exponential" }, queue: 20 },
  { workers: 20, latency: { mean: 100, distribution: "constant" } }
]
const worlds = shapes
  .flatMap((shape) => [10, 3, 1].map((clients): World => ({ ...shape, clients, seed, seconds: 20 })))
  .slice(0, quick ? 1 : undefined)

const worstOf = (runs: ReadonlyArray<Figures>, calm: ReadonlyArray<Figures>) =>
  [
    percent(Math.min(...runs.map(({ success }) => success))),
    `${Math.max(...runs.map(({ p99 }, index) => p99 / (calm[index] as Figures).p99)).toFixed(2)}×`,
    `${Math.max(...runs.map(({ load }) => load)).toFixed(2)}×`
  ].join(", ")

const goals = Effect.gen(function* () {
  for (const [name, policy] of Object.entries(policies)) {
    const title = `Under ${name}: success, p99 against healthy, and load; each the worst of ${worlds.length} worlds`
    heading(title, "Trouble", "Round robin", "Balancer", "Misses")
    const calm = yield* Effect.forEach(worlds, (world) => measure(healthy, policy, world))
    for (const [label, trouble] of Object.entries(cases)) {
      const inTurn = yield* Effect.forEach(worlds, (world) => measure(trouble, policy, world, "round robin"))
      const balanced = yield* Effect.forEach(worlds, (world) => measure(trouble, policy, world))
      const misses = balanced.flatMap((found, index) => missesOf(trouble, found, calm[index] as Figures))
      row(label, worstOf(inTurn, calm), worstOf(balanced, calm), misses.join(", "))
    }
  }
})

const sockets = Effect.gen(function* () {
  heading("Over sockets, from when one of five replicas is killed and one made 20× slower", "", "Success", "p50", "p99")
  for (const [name, contestant] of Object.entries(contestants)) {
    const { success, p50, p99 } = yield* overSockets(contestant, quick ? 10 : 20)
    row(name, percent(success), `${p50.toFixed(0)} ms`, `${p99.toFixed(0)} ms`)
  }
})

const picking = Effect.gen(function* () {
  const calls = quick ? 20_000 : 200_000
  const options = { name: "bench", idempotent: true, retry: {} }
  const subjects = new Map<string, Effect.Effect<unknown, unknown>>()
  subjects.set("a policy with no balancer", (yield* Policy.make(options)).protect(Effect.void))
  for (const length of [3, 30, 1000]) {
    const balancer = yield* Balancer.make({ ...options, targets: Array.from({ length }, (_, index) => index) })
    subjects.set(
      `${length} targets`,
      balancer.call(() => Effect.void)
    )
  }
  const best = new Map<string, number>()
  for (let round = 0; round < 7; round++) {
    for (const [name, call] of subjects) {
      const before = process.cpuUsage()
      yield* Effect.replicateEffect(call, calls, { discard: true })
      const { user, system } = process.cpuUsage(before)
      best.set(name, Math.min(best.get(name) ?? Infinity, (user + system) / calls))
    }
  }
  heading("A whole call with a timeout and retry, best of 7", "", "CPU time")
  for (const [name, micros] of best) row(name, `${micros.toFixed(2)} µs`)
}).pipe(Effect.scoped)

for (const [name, part] of Object.entries({ picking, sockets, goals })) {
  if (positionals.length === 0 || positionals.includes(name)) await Effect.runPromise(part)
}
