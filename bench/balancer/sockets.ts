// Five replicas in processes of their own. Part of the way through, one is killed and another slowed.
import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { Clock, Effect, Exit, Fiber, type Scope } from "effect"
import { Agent, BalancedPool, type Dispatcher } from "undici"
import { Balancer, Policy } from "../../src/index.ts"

const workers = 16
const latencyMillis = 20
const slowdown = 20
const rate = 150
const calmSeconds = 3

type Send = Effect.Effect<unknown, unknown>
type Contestant = (origins: Array<string>) => Effect.Effect<Send, unknown, Scope.Scope>

const get = (dispatcher: Dispatcher, origin?: string): Send =>
  Effect.tryPromise({
    try: async (signal) =>
      (await dispatcher.request({ ...(origin && { origin }), path: "/", method: "GET", signal })).body.text(),
    catch: (error) => error
  })

const open = (make: () => Dispatcher) =>
  Effect.acquireRelease(Effect.sync(make), (dispatcher) => Effect.promise(() => dispatcher.destroy()))

const common = { name: "bench", idempotent: true, timeout: "1 second" } as const

const balanced =
  (options: Policy.Options): Contestant =>
  (targets) =>
    Effect.gen(function* () {
      const agent = yield* open(() => new Agent())
      const balancer = yield* Balancer.make({ ...options, ...common, targets })
      return balancer.call((origin) => get(agent, origin))
    })

const pooled =
  (options: Policy.Options): Contestant =>
  (origins) =>
    Effect.gen(function* () {
      const pool = yield* open(() => new BalancedPool(origins))
      return (yield* Policy.make({ ...options, ...common })).protect(get(pool))
    })

export const contestants: Record<string, Contestant> = {
  "BalancedPool, timeout only": pooled({}),
  "BalancedPool, retry": pooled({ retry: {} }),
  "Balancer, retry": balanced({ retry: {} }),
  "Balancer, Policy.adaptive": balanced(Policy.adaptive)
}

const replica = Effect.acquireRelease(
  Effect.sync(() => fork(new URL("replica.ts", import.meta.url), [`${workers}`, `${latencyMillis}`])),
  (child) => Effect.sync(() => child.kill())
)

const originOf = (child: ChildProcess) =>
  Effect.promise(async () => `http://127.0.0.1:${(await once(child, "message"))[0]}`)

/** Of every call from the moment of the trouble, however it ended. */
export const overSockets = (contestant: Contestant, seconds: number) =>
  Effect.gen(function* () {
    const children = yield* Effect.replicateEffect(replica, 5)
    const send = yield* contestant(yield* Effect.forEach(children, originOf, { concurrency: "unbounded" }))
    const offer = Effect.fnUntraced(function* (during: number) {
      const from = yield* Clock.currentTimeMillis
      const calls = []
      for (let index = 0; index < during * rate; index++) {
        yield* Effect.sleep(Math.max(0, from + (index * 1000) / rate - (yield* Clock.currentTimeMillis)))
        const sentAt = performance.now()
        const timed = Effect.map(Effect.exit(send), (exit) => ({
          ok: Exit.isSuccess(exit),
          millis: performance.now() - sentAt
        }))
        calls.push(yield* Effect.forkChild(timed))
      }
      return calls
    })
    yield* offer(calmSeconds)
    children[0]?.kill("SIGKILL")
    children[1]?.send(slowdown)
    const calls = yield* Fiber.joinAll(yield* offer(seconds))
    const times = calls.map(({ millis }) => millis).sort((a, b) => a - b)
    const at = (share: number) => times[Math.floor(times.length * share)] as number
    return { success: calls.filter(({ ok }) => ok).length / calls.length, p50: at(0.5), p99: at(0.99) }
  }).pipe(Effect.scoped)
