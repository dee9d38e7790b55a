import { inspect } from "node:util"
import { Effect } from "effect"
import * as Root from "effect-resilience"
import { Pattern } from "effect-resilience/extend"
import {
  adaptive,
  BulkheadFull,
  CircuitOpen,
  createPolicy,
  currentAttempt,
  InvalidPolicy,
  isRefusal,
  isResilienceError,
  PolicyClosed,
  type PolicyEvent,
  RateLimited,
  TimedOut
} from "effect-resilience/promise"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { atOnce, never, policyOf, rejection, settle, virtualTime } from "./support.ts"

const down = () => Promise.reject(Object.assign(new Error("down"), { status: 503 }))

describe("createPolicy", () => {
  it("is ready at once, and takes a preset", async () => {
    const { run, snapshot, name } = policyOf({ ...adaptive, name: "search", idempotent: true, timeout: "1 second" })
    expect(await run(async () => 1)).toBe(1)
    expect(await run(() => 2)).toBe(2)
    expect(name).toBe("search")
    expect(snapshot()).toMatchObject({ attempts: { successful: 2 }, circuitBreaker: { state: "Closed" } })
  })

  it.each([
    [{ name: "a", timeout: -1, bulkhead: { maxConcurrent: 0 } }, ["timeout", "bulkhead.maxConcurrent"]],
    [{ name: "a", retry: {} }, ["idempotent"]],
    [{ name: "a", timout: 5 }, ["timout"]],
    [{ name: "a", classify: "yes" }, ["classify"]],
    [{ name: "a", holdAbandonedFor: Number.POSITIVE_INFINITY }, ["holdAbandonedFor"]],
    [{}, ["name"]],
    [undefined, ["options"]],
    ["risk", ["options"]]
  ])("throws InvalidPolicy for %j", async (options, wrong) => {
    const error = await rejection((async () => createPolicy(options as never))())
    expect(error).toBeInstanceOf(InvalidPolicy)
    expect(error.problems.map(({ option }: { option: string }) => option).sort()).toEqual(wrong.sort())
  })

  it("refuses a call's bad arguments, and starts nothing", async () => {
    const { run, wrap, snapshot } = policyOf()
    const work = vi.fn()
    const calls = {
      work: run(Promise.resolve() as never),
      signal: run(work, { signal: new AbortController() as never }),
      options: run(work, AbortSignal.abort() as never),
      timeout: run(work, { timeout: 0 }),
      deadline: run(work, { deadline: "soon" }),
      priority: run(work, { priority: "urgent" as never }),
      fallback: run(work, { fallback: 0 as never })
    }
    for (const [option, call] of Object.entries(calls)) {
      expect(await rejection(call)).toMatchObject({ name: "InvalidPolicy", problems: [{ option }] })
    }
    await expect(wrap(undefined as never)()).rejects.toBeInstanceOf(InvalidPolicy)
    expect(work).not.toHaveBeenCalled()
    expect(snapshot().attempts.failed).toBe(0)
  })

  it("shares one breaker with an Effect program, and leaves it open when it closes", async () => {
    const { run } = await virtualTime()
    const core = await run(Root.Policy.make({ name: "both", circuitBreaker: { window: { consecutive: 2 } } }))
    const shared = createPolicy(core)
    await rejection(shared.run(down))
    await Effect.runPromise(Effect.flip(core.protect(Effect.fail("down"))))
    await expect(shared.run(() => 1)).rejects.toBeInstanceOf(Root.CircuitOpen)
    shared.circuitBreaker?.reset()
    await shared.close()
    await expect(shared.run(() => 1)).rejects.toBeInstanceOf(PolicyClosed)
    expect(await Effect.runPromise(core.protect(Effect.succeed(1)))).toBe(1)
  })

  it("takes a call's own timeout, and gives a standalone pattern none", async () => {
    const time = await virtualTime()
    const breaker = createPolicy(await time.run(Root.CircuitBreaker.make()), time)
    const answer = Promise.withResolvers<string>()
    const calls = [
      rejection((await time.policy({})).run(never, { timeout: "1 minute" })),
      breaker.run(() => answer.promise)
    ]
    await time.advance(60_000)
    answer.resolve("slow")
    expect(await Promise.all(calls)).toMatchObject([{ message: "test: timed out after 1m" }, "slow"])
  })

  it("counts attempts from 1, and gives `when` and `classify` settled results", async () => {
    const seen: Array<unknown> = []
    const { run } = policyOf({
      idempotent: true,
      retry: { ...atOnce, when: (result) => result.status === "rejected" || result.value === "pending" },
      classify: (result) => void seen.push(result)
    })
    const answer = await run(async ({ attempt }) =>
      attempt === 1 ? Promise.reject("no") : attempt === 2 ? "pending" : attempt
    )
    expect(answer).toBe(3)
    expect(seen).toEqual([
      { status: "rejected", reason: "no" },
      { status: "fulfilled", value: "pending" },
      { status: "fulfilled", value: 3 }
    ])
  })

  it("wraps a function with its `this` and arguments, and options made from them", async () => {
    const { wrap, circuitBreaker } = policyOf({ circuitBreaker: {} })
    const account = {
      base: 10,
      add: wrap(
        async function (this: { base: number }, host: string, amount: number) {
          await settle()
          return [host, this.base + amount, currentAttempt()?.attempt]
        },
        (host) => ({ key: host })
      )
    }
    circuitBreaker?.forceOpen("b")
    expect(await account.add("a", 5)).toEqual(["a", 15, 1])
    await expect(account.add("b", 5)).rejects.toBeInstanceOf(CircuitOpen)
    expect([circuitBreaker?.state("a"), circuitBreaker?.state("b")]).toEqual(["Closed", "ForcedOpen"])
    expect(currentAttempt()).toBeUndefined()
  })

  it("shares one run among overlapping calls, which outlives the caller who started it", async () => {
    const { run } = policyOf({ idempotent: true })
    const answer = Promise.withResolvers<string>()
    const work = vi.fn(({ signal }) => answer.promise.then((value) => (signal.aborted ? "aborted" : value)))
    const first = new AbortController()
    const calls = [rejection(run(work, { coalesce: 1, signal: first.signal })), run(work, { coalesce: 1 })]
    first.abort("left")
    answer.resolve("shared")
    expect(await Promise.all(calls)).toEqual(["left", "shared"])
    expect(work).toHaveBeenCalledOnce()
  })

  it("settles an estimated cost from the value", async () => {
    const { run } = policyOf({
      rateLimit: { limit: 100, per: "1 hour", also: { tokens: { limit: 1000, per: "1 hour" } } }
    })
    const ask = (used: number) =>
      run(async () => ({ used }), { cost: { tokens: 600 }, actualCost: ({ used }) => ({ tokens: used }) })
    await ask(10)
    await ask(500)
    await expect(ask(10)).rejects.toMatchObject({ name: "RateLimited", limit: "tokens" })
  })

  it("runs what a pattern puts in the work's place, under the timeout", async () => {
    const replacing = (wrap: (work: Pattern.AnyEffect) => Pattern.AnyEffect) =>
      Pattern.guard({ name: "replace", make: () => ({ enter: () => ({ start: (_, work) => wrap(work) }) }) })()
    const { run } = policyOf({ timeout: 2, patterns: [replacing(Effect.map((value) => [value]))] })
    expect(await run(({ attempt }) => attempt)).toEqual([1])
    await expect(run(never)).rejects.toBeInstanceOf(TimedOut)
    const broken = policyOf({ bulkhead: {}, patterns: [replacing(() => JSON.parse("{"))] })
    await expect(broken.run(never)).rejects.toBeInstanceOf(SyntaxError)
    expect(broken.snapshot().bulkhead?.inFlight).toBe(0)
  })

  it("lets running calls finish when it closes, and rejects queued and new ones", async () => {
    const { run, close } = policyOf({ bulkhead: { maxConcurrent: 1, maxWait: "1 minute" } })
    const answer = Promise.withResolvers<number>()
    const running = run(() => answer.promise)
    const queued = rejection(run(() => 2))
    await close()
    await close()
    answer.resolve(1)
    expect(await running).toBe(1)
    expect(await queued).toMatchObject({ name: "PolicyClosed", policy: "test" })
    await expect(run(() => 3, { fallback: () => 4 })).rejects.toBeInstanceOf(PolicyClosed)
  })
})

describe("errors", () => {
  it.each([
    ["an Error", Object.freeze(new RangeError("mine"))],
    ["a string", "text"],
    ["undefined", undefined],
    ["null", null],
    ["an AbortError of the work's own", new DOMException("own", "AbortError")]
  ])("rethrows %s unchanged, after retries, whether thrown or rejected", async (_, error) => {
    const { run } = policyOf({ idempotent: true, retry: atOnce })
    const caught = (work: () => unknown) => run(work).then(undefined, (thrown) => thrown === error)
    expect(await caught(() => Promise.reject(error))).toBe(true)
    expect(
      await caught(() => {
        throw error
      })
    ).toBe(true)
  })

  it("are Errors that tell themselves apart, with the wait in milliseconds", async () => {
    const time = await virtualTime()
    const limited = await time.policy({ rateLimit: { limit: 1, per: 1500 } })
    const broken = await time.policy({ circuitBreaker: { window: { consecutive: 1 }, openFor: 700 } })
    const full = await time.policy({ bulkhead: { maxConcurrent: 1 }, timeout: 50 })
    await limited.run(() => 1)
    await rejection(broken.run(down))
    const calls = [
      limited.run(never),
      broken.run(never),
      full.run(never),
      full.run(never),
      limited.run(never, { deadline: 0, key: "k" })
    ].map(rejection)
    await time.advance(50)
    const errors = await Promise.all(calls)

    expect(errors.map((error) => [error.name, error.retryAfterMs, isRefusal(error)])).toEqual([
      ["RateLimited", 1500, true],
      ["CircuitOpen", 700, true],
      ["TimedOut", undefined, false],
      ["BulkheadFull", undefined, true],
      ["DeadlineExceeded", undefined, false]
    ])
    for (const [index, kind] of [RateLimited, CircuitOpen, TimedOut, BulkheadFull].entries()) {
      expect(errors.map((error) => error instanceof kind).indexOf(true)).toBe(index)
    }
    for (const error of errors) {
      expect(error instanceof Error && isResilienceError(error)).toBe(true)
      expect(inspect(error)).toContain(error.message)
      expect(error.stack).toBe(`${error.name}: ${error.message}`)
    }
  })

  it("gives each refused caller an error of its own to write on", async () => {
    const { run } = policyOf({ circuitBreaker: { initialState: "ForcedOpen" } })
    Object.assign(await rejection(run(never)), { message: "changed", user: "first" })
    const second = await rejection(run(never))
    expect([second.message, second.user]).toEqual(["test: the circuit breaker is forced open", undefined])
  })
})

describe("fallbacks", () => {
  it("answer for our errors and the dependency's failures, but not for a 404", async () => {
    const { run, snapshot } = policyOf({ circuitBreaker: { window: { consecutive: 1 } } })
    const options = { fallback: async (error: unknown) => (error as Error).name }
    await expect(run(() => Promise.reject({ status: 404 }), options)).rejects.toEqual({ status: 404 })
    expect([await run(down, options), await run(down, options)]).toEqual(["Error", "CircuitOpen"])
    await expect(run(down, { fallback: () => Promise.reject("its own") })).rejects.toBe("its own")
    expect(snapshot().fallbacks).toBe(3)
  })

  it("answer when the call's deadline passes, but not after an abort", async () => {
    const { run } = policyOf()
    const fallback = vi.fn(async () => settle().then(() => "late"))
    const controller = new AbortController()
    const aborted = rejection(run(never, { signal: controller.signal, fallback }))
    controller.abort("left")
    expect(await aborted).toBe("left")
    expect(fallback).not.toHaveBeenCalled()
    expect(await run(never, { deadline: 5, fallback })).toBe("late")
  })
})

describe("events", () => {
  it("are plain data, until the listener stops", async () => {
    const { run, subscribe } = policyOf({
      idempotent: true,
      retry: { maxAttempts: 2, ...atOnce },
      circuitBreaker: { window: { consecutive: 1 }, openFor: 900 }
    })
    const events: Array<PolicyEvent> = []
    const stop = subscribe((event) => events.push(event))
    const error = await rejection(run(down))
    await rejection(run(down))
    stop()
    await rejection(run(down))
    expect(events).toMatchObject([
      { type: "Retrying", policy: "test", attempt: 1, delayMs: 0, result: { status: "rejected" } },
      { type: "RetryStopped", reason: "Exhausted", result: { reason: error } },
      { type: "Transition", from: "Closed", to: "Open", openForMs: 900 },
      { type: "Refused", error: { name: "CircuitOpen", retryAfterMs: expect.any(Number) } }
    ])
  })

  it("log a listener that fails, and calls go on", async () => {
    const log = vi.spyOn(console, "log").mockImplementation(() => {})
    onTestFinished(() => log.mockRestore())
    const { run, subscribe } = policyOf({ idempotent: true, retry: atOnce })
    subscribe(() => Promise.reject(new Error("a bug")))
    expect(await run(({ attempt }) => (attempt === 1 ? down() : "ok"))).toBe("ok")
    await settle()
    expect(log.mock.calls.flat().join()).toContain("test: a listener failed")
  })
})
