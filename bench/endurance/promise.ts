// Work that heeds its signal, ignores it or never settles, from callers of whom many share one long-lived signal.
import { getEventListeners } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect } from "effect"
import { Policy, Priority } from "effect-resilience"
import { type Attempt, createGroup, createPolicy } from "effect-resilience/promise"
import { makeDice, type Part, unlessZero } from "./Part.ts"

const common = { idempotent: true, timeout: 30, maxKeys: 500, retry: { backoff: { initial: 2, max: 10 } } } as const
const circuitBreaker = { openFor: 50 }
const down = (): Promise<never> => Promise.reject(Object.assign(new Error("down"), { name: "Down", status: 503 }))

export const promise: Part = {
  calls: 2_000_000,
  callers: 400,
  time: "real",
  rest: 400,
  start: Effect.gen(function* () {
    const { chance, pick } = yield* makeDice
    // Made by Effect, so that what they hold can be seen.
    const cores = [
      yield* Policy.make({ ...common, name: "stack", circuitBreaker, bulkhead: { maxConcurrent: 200 } }),
      yield* Policy.make({
        ...common,
        name: "queued",
        bulkhead: { maxConcurrent: 20, maxWait: 30 },
        hedge: { after: 5 }
      }),
      yield* Policy.make({ ...common, name: "limited", rateLimit: { limit: 100, per: 50, maxWait: 20 } })
    ]
    const context = yield* Effect.context()
    const policies = cores.map((core) => createPolicy(core, { context, holdAbandonedFor: 100 }))
    for (const { subscribe } of policies) subscribe(() => {})
    const group = yield* Effect.acquireRelease(Effect.sync(createGroup), ({ close }) => Effect.promise(close))
    const shutdown = new AbortController()

    const troubles: ReadonlyArray<(attempt: Attempt) => unknown> = [
      down,
      ({ signal }) => sleep(10_000, undefined, { signal }),
      () => new Promise(() => {}),
      () => sleep(60).then(down),
      ({ signal }) => pick(policies).run(work, { signal }),
      () => void pick(policies).run(work).catch(String)
    ]
    const work = (attempt: Attempt): unknown =>
      chance() < 0.1 ? pick(troubles)(attempt) : chance() < 0.2 ? sleep(3) : "ok"

    /** A policy for each call is a mistake that must not leak, whether or not it is closed. */
    const withOwnPolicy = (index: number): Promise<unknown> => {
      const options = { ...common, name: `own ${index % 10}`, circuitBreaker }
      if (chance() < 0.5) return createPolicy(options).run(work)
      const { run, close } = group.createPolicy(options)
      return run(work).finally(close)
    }

    const call = (index: number): Promise<unknown> =>
      pick(policies).run(work, {
        signal: chance() < 0.05 ? AbortSignal.timeout(2) : pick([undefined, shutdown.signal]),
        key: index % 10 === 0 ? `key ${index}` : undefined,
        priority: pick([undefined, undefined, ...Priority.all]),
        deadline: pick([undefined, undefined, 20]),
        coalesce: chance() < 0.05 ? 1 : undefined,
        fallback: chance() < 0.1 ? () => "fell back" : undefined
      })

    return {
      call: (index) =>
        Effect.tryPromise({ try: () => (index % 200 === 0 ? withOwnPolicy : call)(index), catch: (error) => error }),
      leftovers: Effect.sync(() =>
        unlessZero({ "listeners on a signal": getEventListeners(shutdown.signal, "abort").length })
      )
    }
  })
}
