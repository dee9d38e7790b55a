import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Logger, Schedule } from "effect"
import { TestClock } from "effect/testing"
import { Bulkhead, CircuitBreaker, Policy } from "effect-resilience"
import { PolicyFile } from "effect-resilience/layers/config"
import { load } from "../../../layers/config/load.ts"
import { Watcher } from "../../../layers/config/Watcher.ts"
import { engineOf } from "../../../src/engine/handle.ts"
import { instance, withEnvironment, write } from "./files.ts"

class Shop extends Policy.Service<Shop>()("shop", {
  timeout: "1 minute",
  circuitBreaker: { minimumCalls: 2, openFor: "10 seconds" },
  bulkhead: { maxConcurrent: 2 }
}) {}
class Mail extends Policy.Service<Mail>()("mail", { timeout: false }) {}
class Open extends Policy.Configured<Open>()("open", { idempotent: true }) {}

const settings = Effect.map(Shop, (shop) => engineOf(shop).settings)
const fileOf = (text: string) => write({ "policies.yml": text })

/** Runs a program under a file, with the log at hand. */
const under = <A, E>(
  path: string,
  program: (log: Array<string>) => Effect.Effect<A, E, Shop | Mail | Open | PolicyFile.Reloader>,
  options: PolicyFile.LayerOptions = { watch: false }
) => {
  const log: Array<string> = []
  const layer = Layer.mergeAll(Shop.layer, Mail.layer, Open.layer).pipe(
    Layer.provideMerge(PolicyFile.layer(path, options)),
    Layer.provideMerge(Logger.layer([Logger.make(({ message }) => log.push(String(message)))]))
  )
  return Effect.provide(program(log), layer)
}

const reloadWith = (path: string, text: string) =>
  Effect.suspend(() => {
    writeFileSync(path, text)
    return PolicyFile.Reloader.use(({ reload }) => reload)
  })

describe("start-up", () => {
  it.effect("judges a Resilience4j breaker by all of its probes, though its window is smaller", () => {
    const breaker = "slidingWindowSize: 3, permittedNumberOfCallsInHalfOpenState: 7, waitDurationInOpenState: 4s"
    return under(fileOf(instance("circuitbreaker", breaker)), () =>
      Effect.gen(function* () {
        const { protect, circuitBreaker } = yield* Shop
        const failThrice = Effect.replicateEffect(Effect.exit(protect(Effect.fail("down"))), 3)
        yield* failThrice
        expect(yield* circuitBreaker.state).toBe("Open")
        yield* TestClock.adjust("4 seconds")
        yield* failThrice
        yield* Effect.replicateEffect(protect(Effect.void), 4)
        expect(yield* circuitBreaker.state).toBe("Closed")
      })
    )
  })

  it.effect("lays the environment over the file, over the code, over the built-in values", () =>
    under(fileOf("resilience.shop: { timeout: 2s, deadline: 3s }"), () =>
      Effect.map(settings, (found) =>
        expect(found).toMatchObject({ timeout: 2000, deadline: 4000, circuitBreaker: { minimumCalls: 2, probes: 3 } })
      )
    ).pipe(withEnvironment({ RESILIENCE_SHOP_DEADLINE: "4s" }))
  )

  type File = ReturnType<typeof PolicyFile.layer>
  const partial = "resilience.shop.circuitBreaker.slowCall.after: 1s\nresilience.open.rateLimit: { limit: 5, per: 1s }"
  const both = Layer.merge(Shop.layer, Open.layer)

  it.effect.each([
    ["provide", (file: File) => Layer.provide(both, file)],
    ["mergeAll", (file: File) => Layer.mergeAll(both, file)],
    ["mergeAll, reversed", (file: File) => Layer.mergeAll(file, both)]
  ] as const)("lets the environment set part of a section that only the file has, through %s", ([, wire]) =>
    Effect.gen(function* () {
      expect((yield* settings).circuitBreaker?.slowCall).toEqual({ after: 1000, rate: 0.3 })
      expect(engineOf(yield* Open).settings.rateLimit?.limits).toMatchObject([{ limit: 9, per: 1000 }])
    }).pipe(
      Effect.provide(wire(PolicyFile.layer(fileOf(partial)))),
      withEnvironment({ RESILIENCE_SHOP_CIRCUIT_BREAKER_SLOW_CALL_RATE: "0.3", RESILIENCE_OPEN_RATE_LIMIT_LIMIT: "9" })
    )
  )

  it.effect("stops for an environment that nothing completes or mends, and does not blame the file", () =>
    Effect.gen(function* () {
      const message = (layer: Layer.Layer<Open, Error>, limit: string) =>
        Effect.flip(Effect.provide(Effect.void, layer)).pipe(
          Effect.map(({ message }) => message),
          withEnvironment({ RESILIENCE_OPEN_RATE_LIMIT_LIMIT: limit })
        )
      const under = (text: string) => Layer.provide(Open.layer, PolicyFile.layer(fileOf(text)))
      expect(yield* message(Open.layer, "9")).toContain("rateLimit.per is missing")
      expect(yield* message(under("resilience: {}"), "9")).toContain("rateLimit.per is missing")
      expect(yield* message(under(partial), "many")).toMatch(/rateLimit\.limit is "many"[^(]*$/)
    })
  )

  it.effect("is in force for a call made during start-up, or stops it", () =>
    Effect.gen(function* () {
      const timeouts: Array<number> = []
      const call = Shop.protect(Effect.map(settings, ({ timeout }) => timeouts.push(timeout)))
      const warmUp = Layer.provide(Layer.effectDiscard(call), Shop.layer)
      const file = (text = "resilience.shop.timeout: 2s") => PolicyFile.layer(fileOf(text))
      yield* Effect.provide(Effect.void, Layer.mergeAll(file(), warmUp))
      expect(timeouts).toEqual([2000])
      const late = yield* Effect.flip(Effect.provide(Effect.void, Layer.mergeAll(warmUp, file())))
      expect(late.message).toMatch(/too late for a call already made through shop.*Layer\.provide/)
      yield* Effect.provide(Effect.void, Layer.mergeAll(warmUp, file("resilience.other.timeout: 2s")))
    })
  )

  it.effect.each([
    ["provide", (file: File) => Layer.provide(Shop.layer, file)],
    ["provideMerge", (file: File) => Layer.provideMerge(Shop.layer, file)],
    ["provideMerge, reversed", (file: File) => Layer.provideMerge(file, Shop.layer)],
    ["mergeAll", (file: File) => Layer.mergeAll(Shop.layer, file)],
    ["mergeAll, reversed", (file: File) => Layer.mergeAll(file, Shop.layer)]
  ] as const)("takes effect through %s", ([, wire]) =>
    Effect.gen(function* () {
      const layer = wire(PolicyFile.layer(fileOf("resilience.shop.timeout: 2s")))
      expect((yield* Effect.provide(settings, layer)).timeout).toBe(2000)
    })
  )

  it.effect.each([
    [
      "resilience.shop.rateLimit: { limit: 1, per: 1s }",
      /does not declare this pattern.*policies\.yml: resilience\.shop\.rateLimit/
    ],
    [instance("retry", ""), /does not declare this pattern.*resilience4j\.retry\.instances\.shop/],
    ["resilience.mail.timeout: 1s", /no such time limit/],
    ["resilience.shop.timeout: soon", /resilience\.shop\.timeout: is "soon"/]
  ] as const)("stops for %j", ([text, message]) =>
    Effect.map(Effect.flip(under(fileOf(text), () => Effect.void)), (error) => expect(error.message).toMatch(message))
  )

  it.effect.each([
    "resilience.defaults: { timeout: 2s, retry: { maxAttempts: 7 }, bulkhead: { maxConcurrent: 9 } }",
    `resilience4j: { timelimiter.configs.default.timeoutDuration: 2s, retry.configs.default.maxAttempts: 7,
       bulkhead.configs: { default.maxConcurrentCalls: 1, shop.maxConcurrentCalls: 9 } }`
  ])("gives defaults only to what the code declared, unless the file decides: %#", (text) =>
    under(fileOf(text), () =>
      Effect.gen(function* () {
        expect(yield* settings).toMatchObject({ timeout: 2000, retry: undefined, bulkhead: { maxConcurrent: 9 } })
        expect(engineOf(yield* Mail).settings).toMatchObject({ timeout: Infinity, bulkhead: undefined })
        expect(engineOf(yield* Open).settings).toMatchObject({ timeout: 2000, retry: { maxAttempts: 7 } })
      })
    )
  )

  it.effect("gives standalone patterns of one name each its own Resilience4j section", () =>
    Effect.gen(function* () {
      const text =
        instance("circuitbreaker", "failureRateThreshold: 20") + instance("bulkhead", "maxConcurrentCalls: 4")
      yield* Effect.gen(function* () {
        const circuitBreaker = yield* CircuitBreaker.make({ name: "shop" })
        const bulkhead = yield* Bulkhead.make({ name: "shop" })
        yield* Policy.make({ name: "shop", circuitBreaker, bulkhead })
        expect(engineOf(circuitBreaker).settings.circuitBreaker?.failureRate).toBe(0.2)
        expect(engineOf(bulkhead).settings.bulkhead?.maxConcurrent).toBe(4)
      }).pipe(Effect.provide(PolicyFile.layer(fileOf(text))))
    })
  )

  it.effect("refuses a second file, which would undo the first", () =>
    Effect.gen(function* () {
      const [one, two] = [PolicyFile.layer(fileOf("resilience: {}")), PolicyFile.layer(fileOf("resilience: {}"))]
      expect((yield* Effect.flip(Layer.build(Layer.mergeAll(one, two)))).message).toMatch(
        /give one PolicyFile\.layer every path/
      )
    })
  )

  it.effect("warns of a name that no policy has", () =>
    under(fileOf("resilience.shpo.timeout: 2s"), (log) =>
      Effect.map(TestClock.adjust("10 seconds"), () => expect(log.join()).toMatch(/no running policy is called shpo/))
    )
  )
})

describe("reloading", () => {
  it.effect("keeps an open breaker open until its time", () => {
    const path = fileOf("resilience: {}")
    return under(path, () =>
      Effect.gen(function* () {
        const { circuitBreaker, protect } = yield* Shop
        yield* Effect.replicateEffect(Effect.exit(protect(Effect.fail("down"))), 2)
        yield* TestClock.adjust("3 seconds")
        expect(yield* reloadWith(path, "resilience.shop.circuitBreaker.failureRate: 0.9")).toEqual(["shop"])
        yield* TestClock.adjust(6999)
        expect(yield* circuitBreaker.state).toBe("Open")
        yield* TestClock.adjust(1)
        expect(yield* circuitBreaker.state).toBe("HalfOpen")
      })
    )
  })

  it.effect("lets running calls keep their permits", () => {
    const path = fileOf("resilience: {}")
    return under(path, () =>
      Effect.gen(function* () {
        const hold = (seconds: number) =>
          Effect.forkChild(Shop.protect(Effect.sleep(seconds * 1000)), { startImmediately: true })
        const [first, second] = [yield* hold(1), yield* hold(2)]
        yield* reloadWith(path, "resilience.shop.bulkhead.maxConcurrent: 1")
        yield* TestClock.adjust("1 second")
        yield* Fiber.join(first)
        expect((yield* Effect.flip(Shop.protect(Effect.void)))._tag).toBe("BulkheadFull")
        yield* TestClock.adjust("1 second")
        yield* Fiber.join(second)
        yield* Shop.protect(Effect.void)
      })
    )
  })

  it.effect("goes back to the code's value when a setting is removed, and tells only the policies that changed", () => {
    const path = fileOf("resilience: { shop: { timeout: 2s }, mail: { deadline: 1s } }")
    return under(path, () =>
      Effect.gen(function* () {
        const told: Array<string> = []
        for (const policy of [yield* Shop, yield* Mail])
          engineOf(policy).events.listen(({ _tag, policy }) => told.push(`${_tag} ${policy}`))
        yield* reloadWith(path, "resilience: { mail: { deadline: 1s } }")
        expect((yield* settings).timeout).toBe(60_000)
        expect(told).toEqual(["Reloaded shop"])
      })
    )
  })

  it.effect.each([
    "resilience: { shop: { timeout: 5s }, mail: { bulkhead: {} } }",
    "resilience: { shop: { timeout: 5s",
    ""
  ])("reports %j and changes nothing, for later policies too", (text) => {
    const path = fileOf("resilience.shop.timeout: 2s")
    return under(path, (log) =>
      Effect.gen(function* () {
        const { rejected } = yield* PolicyFile.Reloader
        const error = yield* Effect.flip(reloadWith(path, text))
        expect(yield* rejected).toBe(error)
        expect(log.at(-1)).toContain(error.message)
        expect((yield* settings).timeout).toBe(2000)
        expect(engineOf(yield* Effect.scoped(Policy.make({ name: "shop" }))).settings.timeout).toBe(2000)
        yield* reloadWith(path, "resilience.shop.timeout: 3s")
        expect(yield* rejected).toBeUndefined()
      })
    )
  })

  it.effect("gives a configured policy new patterns", () => {
    const path = fileOf("resilience: {}")
    return under(path, () =>
      Effect.gen(function* () {
        yield* reloadWith(path, "resilience.open.rateLimit: { limit: 1, per: 1m }")
        yield* Open.protect(Effect.void)
        expect((yield* Effect.flip(Open.protect(Effect.void)))._tag).toBe("RateLimited")
      })
    )
  })
})

describe("watching", () => {
  const timeoutOf = (seconds: number) => `resilience.shop.timeout: ${seconds}s`
  const until = <R>(condition: Effect.Effect<boolean, never, R>) =>
    Effect.repeat(condition, { until: (met) => met, schedule: Schedule.spaced(5) })
  const untilTimeout = (seconds: number) => until(Effect.map(settings, ({ timeout }) => timeout === seconds * 1000))

  it.live("survives renames over the file, its removal, a bad version, and a profile's file appearing", () => {
    const path = fileOf(timeoutOf(1))
    return under(
      path,
      (log) =>
        Effect.gen(function* () {
          for (const seconds of [2, 3]) {
            writeFileSync(`${path}.tmp`, timeoutOf(seconds))
            renameSync(`${path}.tmp`, path)
            yield* untilTimeout(seconds)
          }
          rmSync(path)
          yield* until(Effect.sync(() => log.join().includes("ENOENT")))
          writeFileSync(path, "resilience.shop.timeout: soon")
          yield* until(Effect.sync(() => log.join().includes('"soon"')))
          expect((yield* settings).timeout).toBe(3000)
          writeFileSync(path, timeoutOf(4))
          yield* untilTimeout(4)
          writeFileSync(path.replace(/\.yml$/, "-live.yml"), timeoutOf(5))
          yield* untilTimeout(5)
          expect(log.filter((line) => line.includes("not reloaded"))).toHaveLength(2)
        }),
      { watch: 5, profiles: ["live"] }
    )
  })

  it.live("follows a Kubernetes volume, whose link to its data is swapped", () => {
    const folder = dirname(write({ keep: "" }))
    const publish = (seconds: number) => {
      mkdirSync(join(folder, `..v${seconds}`))
      writeFileSync(join(folder, `..v${seconds}`, "policies.yml"), timeoutOf(seconds))
      symlinkSync(`..v${seconds}`, join(folder, "..data_tmp"))
      renameSync(join(folder, "..data_tmp"), join(folder, "..data"))
      rmSync(join(folder, `..v${seconds - 1}`), { recursive: true, force: true })
    }
    publish(1)
    symlinkSync("..data/policies.yml", join(folder, "policies.yml"))
    const program = Effect.gen(function* () {
      for (const seconds of [2, 3]) {
        publish(seconds)
        yield* untilTimeout(seconds)
      }
      expect((yield* settings).timeout).toBe(3000)
    })
    return under(join(folder, "policies.yml"), () => program, { watch: 5 })
  })

  it.effect("waits for a file that is being written to settle", () =>
    Effect.gen(function* () {
      const path = fileOf(timeoutOf(1))
      const watcher = new Watcher()
      yield* load([path], [], watcher.disk())
      const stages = ["", "resilience.shop.timeout: 2", "resilience.shop.timeout: 25s"]
      const sleep = () => Effect.sync(() => stages.length > 0 && writeFileSync(path, stages.shift() as string))
      const contents = yield* Effect.provideService(watcher.nextChange(1), Clock.Clock, {
        ...(yield* Clock.Clock),
        sleep
      })
      expect(contents.get(path)).toBe("resilience.shop.timeout: 25s")
    })
  )
})

describe("a Resilience4j section over the code", () => {
  class Tuned extends Policy.Service<Tuned>()("shop", {
    circuitBreaker: { window: { calls: 10, time: 5000 }, probeTimeout: 7, initialState: "MetricsOnly" },
    rateLimit: { limit: 100, per: 1000, burst: 100, also: { daily: { limit: 9, per: "1 day", burst: 3 } } }
  }) {}
  const tuned = Effect.map(Tuned, (policy) => engineOf(policy).settings)
  const tunedBy = (path: string) =>
    Effect.provide(Layer.provideMerge(Tuned.layer, PolicyFile.layer(path, { watch: false })))
  const limiter = instance("ratelimiter", "limitForPeriod: 2, limitRefreshPeriod: 1m")

  it.effect.each([
    ["COUNT_BASED", { calls: 4 }],
    ["TIME_BASED", { time: 4000 }]
  ] as const)("leaves nothing of the code's that would change its meaning: %s", ([type, window]) =>
    Effect.gen(function* () {
      const { circuitBreaker, rateLimit } = yield* tuned
      expect([circuitBreaker?.window, circuitBreaker?.probeTimeout]).toEqual([window, 30_000])
      expect(yield* (yield* Tuned).circuitBreaker.state).toBe("Closed")
      expect(rateLimit?.limits.map(({ burst }) => burst)).toEqual([undefined, 3])
    }).pipe(tunedBy(fileOf(limiter + instance("circuitbreaker", `slidingWindowType: ${type}, slidingWindowSize: 4`))))
  )

  it.effect("yields to our own format, and gives the code's values back when it goes", () => {
    const path = fileOf(`${limiter}resilience.shop.rateLimit.burst: 5`)
    return Effect.gen(function* () {
      const burst = Effect.map(tuned, ({ rateLimit }) => rateLimit?.limits[0]?.burst)
      expect([yield* burst, (yield* tuned).circuitBreaker?.initialState]).toEqual([5, "MetricsOnly"])
      expect(yield* Effect.andThen(reloadWith(path, limiter), burst)).toBeUndefined()
      expect(yield* Effect.andThen(reloadWith(path, "resilience.shop: {}"), burst)).toBe(100)
    }).pipe(tunedBy(path))
  })
})
