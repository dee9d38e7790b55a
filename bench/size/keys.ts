import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { Effect, type Scope } from "effect"
import { TestClock } from "effect/testing"
import { Bulkhead, CircuitBreaker, Policy, RateLimiter } from "effect-resilience"

setFlagsFromString("--expose-gc")
const collectGarbage: () => void = runInNewContext("gc")

const keys = 2_000
const fullWindow = 100

interface Keyed {
  protectWith(options: { key: string }): (work: Effect.Effect<void>) => Effect.Effect<unknown, unknown>
}

const common = { name: "keys", maxKeys: keys } as const
const limit = { limit: fullWindow, per: "1 minute" } as const
const policy = { ...common, idempotent: true } as const

const subjects: Record<string, Effect.Effect<Keyed, unknown, Scope.Scope>> = {
  Breaker: CircuitBreaker.make(common),
  "Breaker in a policy": Policy.make({ ...policy, circuitBreaker: {} }),
  Bulkhead: Bulkhead.make(common),
  "Adaptive bulkhead": Bulkhead.make({ ...common, maxConcurrent: "adaptive" }),
  "Rate limit, strict": RateLimiter.make({ ...common, ...limit }),
  "Rate limit, token bucket": RateLimiter.make({ ...common, ...limit, burst: fullWindow }),
  "Retry with its budget": Policy.make({ ...policy, retry: {} }),
  Hedge: Policy.make({ ...policy, hedge: {} }),
  Throttle: Policy.make({ ...policy, throttle: {} }),
  "Bulkhead, breaker, retry, timeout": Policy.make({ ...policy, bulkhead: {}, circuitBreaker: {}, retry: {} })
}

const heapUsed = (): number => {
  collectGarbage()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

/** The keys' strings are made beforehand: they are the caller's. */
const names = Array.from({ length: keys }, (_, index) => `tenant-${index}`)

const bytesPerKey = Effect.fnUntraced(function* (make: Effect.Effect<Keyed, unknown, Scope.Scope>, calls: number) {
  const subject = yield* make
  const before = heapUsed()
  for (let call = 0; call < calls; call++) {
    for (const key of names) yield* subject.protectWith({ key })(Effect.void)
    // Calls of one instant could share an entry. Spread over 25 s, they are all still inside every window.
    yield* TestClock.adjust(250.25)
  }
  return Math.round((heapUsed() - before) / keys)
})

// One scope keeps every subject to the end. An earlier one, freed in the middle of a reading, would be taken off it.
export const printKeys = (): Promise<void> =>
  Effect.gen(function* () {
    console.log(`\nBytes of heap for each idle key, over ${keys} keys, with default settings.\n`)
    console.log(`| | After one call | After ${fullWindow} calls, a full window |\n|-|-|-|`)
    for (const [name, make] of Object.entries(subjects)) {
      // The first run also pays for compiled code.
      yield* bytesPerKey(make, 5)
      console.log(`| ${name} | ${yield* bytesPerKey(make, 1)} | ${yield* bytesPerKey(make, fullWindow)} |`)
    }
  }).pipe(Effect.scoped, Effect.provide(TestClock.layer()), Effect.runPromise)
