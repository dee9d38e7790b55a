import { execFile } from "node:child_process"
import { getEventListeners } from "node:events"
import { promisify } from "node:util"
import type { Attempt } from "effect-resilience/promise"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { root } from "../../support/typeCheck.ts"
import { atOnce, never, policyOf, rejection, settle, virtualTime } from "./support.ts"

const untilAborted = async ({ signal }: Attempt): Promise<never> => {
  await new Promise((resolve) => signal.addEventListener("abort", resolve))
  throw signal.reason
}

describe("the caller's signal", () => {
  it("starts nothing and takes nothing if it is already aborted", async () => {
    const { run, snapshot } = policyOf({ rateLimit: { limit: 1, per: "1 hour" } })
    const work = vi.fn()
    await expect(run(work, { signal: AbortSignal.abort("early") })).rejects.toBe("early")
    expect(work).not.toHaveBeenCalled()
    expect(snapshot().rateLimit?.available).toBe(1)
  })

  it("rejects with its reason a call that runs, waits in a queue or backs off", async () => {
    const { run, snapshot } = policyOf({
      idempotent: true,
      retry: { backoff: { initial: "1 minute", jitter: "none" } },
      bulkhead: { maxConcurrent: 1, maxWait: "1 minute" },
      circuitBreaker: {}
    })
    const controller = new AbortController()
    const { signal } = controller
    const reason = new Error("the client left")
    const queued = vi.fn()
    let own: AbortSignal | undefined
    const calls = [
      run(() => Promise.reject(new Error("down")), { signal }),
      run(
        (attempt) => {
          own = attempt.signal
          return untilAborted(attempt)
        },
        { signal }
      ),
      run(queued, { signal })
    ].map(rejection)
    await settle()
    controller.abort(reason)
    for (const error of await Promise.all(calls)) expect(error).toBe(reason)
    expect(own?.reason).toBe(reason)
    expect(queued).not.toHaveBeenCalled()
    expect(snapshot().bulkhead).toMatchObject({ inFlight: 0, queued: 0 })
  })

  it("ends a call whose own work aborts it before it first waits", async () => {
    const controller = new AbortController()
    const work = () => {
      controller.abort("from inside")
      return never()
    }
    await expect(policyOf().run(work, { signal: controller.signal })).rejects.toBe("from inside")
  })

  it("starts no retry if it aborts just as the attempt times out", async () => {
    const { run, snapshot } = policyOf({ idempotent: true, timeout: 2, retry: atOnce, bulkhead: {} })
    const controller = new AbortController()
    const work = vi.fn((attempt: Attempt) => untilAborted(attempt).finally(() => controller.abort("left")))
    await expect(run(work, controller)).rejects.toBe("left")
    await settle()
    expect([work.mock.calls.length, snapshot().bulkhead?.inFlight]).toEqual([1, 0])
  })

  it("has one listener for any number of calls, and none once they have ended, however they did", async () => {
    const { run } = policyOf({ timeout: 5, bulkhead: { maxConcurrent: 50 } })
    const { signal } = new AbortController()
    const works = [async () => 1, () => Promise.reject(new Error("down")), never]
    const calls = Array.from({ length: 60 }, (_, index) => run(works[index % 3] as () => unknown, { signal }))
    expect(getEventListeners(signal, "abort")).toHaveLength(1)
    await Promise.allSettled(calls)
    expect(getEventListeners(signal, "abort")).toEqual([])
  })
})

describe("an attempt's signal", () => {
  it("is its own, and aborts at its timeout but not after its success", async () => {
    const time = await virtualTime()
    const { run } = await time.policy({ idempotent: true, timeout: 100, retry: atOnce })
    const signals: Array<AbortSignal> = []
    const call = run(({ signal, attempt, remainingMs }) => {
      signals.push(signal)
      return attempt === 1 ? never() : remainingMs
    })
    await time.advance(100)
    expect(await call).toBe(100)
    await time.advance(1000)
    expect(signals.map(({ reason }) => reason?.name)).toEqual(["TimeoutError", undefined])
  })

  it("aborts when a hedge wins", async () => {
    const time = await virtualTime()
    const { run } = await time.policy({ idempotent: true, hedge: { after: 10 } })
    let loser: AbortSignal | undefined
    const call = run(({ attempt, signal }) => {
      loser ??= signal
      return attempt === 1 ? never() : attempt
    })
    await time.advance(10)
    expect([await call, loser?.reason.name]).toEqual([2, "AbortError"])
  })

  it("is made only if it is read, and is then aborted if the attempt has been abandoned", async () => {
    const made = vi.fn()
    vi.stubGlobal(
      "AbortController",
      class extends AbortController {
        readonly counted = made()
      }
    )
    onTestFinished(() => void vi.unstubAllGlobals())
    let kept: Attempt | undefined
    const { run } = policyOf({ timeout: 2 })
    await run(async () => 1)
    await rejection(
      run((attempt) => {
        kept = attempt
        return never()
      })
    )
    expect(made).not.toHaveBeenCalled()
    expect([kept?.signal.aborted, kept?.signal.reason.name, kept?.remainingMs]).toEqual([true, "TimeoutError", 0])
    expect(made).toHaveBeenCalledOnce()
  })
})

describe("abandoned work", () => {
  it("never has an unhandled rejection, and a response that comes late is closed", async () => {
    const unhandled = vi.fn()
    process.on("unhandledRejection", unhandled)
    onTestFinished(() => void process.off("unhandledRejection", unhandled))
    const cancel = vi.fn()
    for (const bulkhead of [undefined, {}]) {
      const { run } = policyOf({ timeout: 2, bulkhead })
      const [failing, answering] = [Promise.withResolvers(), Promise.withResolvers()]
      await Promise.all([run(() => failing.promise), run(() => answering.promise)].map(rejection))
      failing.reject(new Error("late"))
      answering.resolve(new Response(new ReadableStream({ cancel })))
    }
    await settle()
    expect(unhandled).not.toHaveBeenCalled()
    expect(cancel).toHaveBeenCalledTimes(2)
  })

  it("frees its permit before the caller goes on, if it heeds its signal", async () => {
    const { run } = policyOf({ timeout: 2, bulkhead: { maxConcurrent: 1 } })
    await rejection(run(untilAborted))
    expect(await run(() => "next")).toBe("next")
  })

  it.each(["timeout", "abort", "retry", "hedge"])("keeps its permit until it settles, after a %s", async (cause) => {
    const time = await virtualTime()
    const { run, snapshot } = await time.policy({
      idempotent: true,
      timeout: 100,
      bulkhead: { maxConcurrent: 2 },
      circuitBreaker: {},
      retry: cause === "retry" ? atOnce : undefined,
      hedge: cause === "hedge" && { after: 10 }
    })
    const deaf = Promise.withResolvers<void>()
    const controller = new AbortController()
    const call = run(({ attempt }) => (attempt === 1 ? deaf.promise : "second"), controller).catch(() => "failed")
    if (cause === "abort") controller.abort()
    await time.advance(cause === "hedge" ? 10 : 100)
    expect(await call).toBe(cause === "retry" || cause === "hedge" ? "second" : "failed")
    await time.advance(20_000)
    expect(snapshot().bulkhead?.inFlight).toBe(1)
    deaf.resolve()
    await settle()
    expect(snapshot().bulkhead?.inFlight).toBe(0)
  })

  it.each([
    [undefined, 30_000],
    ["2 seconds", 2_000]
  ])("that never settles gives its permit to a waiter at the bound (%s)", async (holdAbandonedFor, bound) => {
    const time = await virtualTime()
    const bulkhead = { maxConcurrent: 1, maxWait: "1 hour" }
    const { run, snapshot } = await time.policy({ timeout: 100, bulkhead, holdAbandonedFor })
    const stuck = Promise.withResolvers<void>()
    const first = rejection(run(() => stuck.promise))
    await time.advance(100)
    expect((await first).name).toBe("TimedOut")
    const waiter = vi.fn()
    const second = run(waiter)
    await time.advance(bound - 1)
    expect(waiter).not.toHaveBeenCalled()
    await time.advance(1)
    await second
    stuck.resolve()
    await settle()
    expect(snapshot().bulkhead).toMatchObject({ inFlight: 0, available: 1 })
  })
})

it("holds the process open while a call waits, and by no timer afterwards, with nothing closed", async () => {
  const program = `
    import { createPolicy } from "effect-resilience/promise"
    const retry = { maxAttempts: 2, backoff: { initial: 20, jitter: "none" } }
    const { run } = createPolicy({ name: "a", idempotent: true, timeout: 10, retry, bulkhead: {}, circuitBreaker: {} })
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length
    console.log(await run(() => new Promise(() => {})).catch((error) => error.name), timers())
    console.log(await run(async () => "ok"), timers())`
  const flags = ["--conditions=effect-resilience-source", "--input-type=module", "--eval", program]
  const { stdout } = await promisify(execFile)(process.execPath, flags, { cwd: root, env: { NO_COLOR: "1" } })
  expect(stdout).toBe("TimedOut 0\nok 0\n")
})
