import { AsyncLocalStorage } from "node:async_hooks"
import { Pattern } from "effect-resilience/extend"
import { currentAttempt } from "effect-resilience/promise"
import { describe, expect, it, vi } from "vitest"
import { atOnce, never, policyOf, rejection, settle, virtualTime } from "./support.ts"

/** A policy that records who each call is for. */
const recording = () => {
  const seen: Array<unknown> = []
  const enter = ({ rank, tenant }: Pattern.Call) => void seen.push([Pattern.priorities[rank], tenant])
  return { seen, ...policyOf({ patterns: [Pattern.guard({ name: "record", make: () => ({ enter }) })()] }) }
}

describe("a nested call", () => {
  it("inherits the deadline, across awaits", async () => {
    const time = await virtualTime()
    const [outer, inner] = [await time.policy({ deadline: 300 }), await time.policy({ name: "inner" })]
    let left: number | undefined
    let innerError: unknown
    const call = outer.run(async () => {
      await settle()
      innerError = await rejection(
        inner.run(({ remainingMs }) => {
          left = remainingMs
          return never()
        })
      )
      return never()
    })
    const failed = rejection(call)
    await settle()
    await time.advance(300)
    expect((await failed).name).toBe("DeadlineExceeded")
    expect([left, innerError]).toMatchObject([300, { name: "DeadlineExceeded", policy: "inner" }])
  })

  it("is refused once abandoned work has run past the deadline, but not for ever", async () => {
    const time = await virtualTime()
    const inner = await time.policy({})
    let callInner = (): Promise<unknown> => never()
    const outer = (await time.policy({ timeout: 100, deadline: 300 })).run(() => {
      callInner = AsyncLocalStorage.bind(() => inner.run(({ remainingMs }) => remainingMs).catch(({ name }) => name))
      return never()
    })
    const ended = rejection(outer)
    const seen: Array<unknown> = []
    for (const step of [100, 200, 30_001]) seen.push(await time.advance(step).then(callInner))
    expect([(await ended).name, ...seen]).toEqual(["TimedOut", 200, "DeadlineExceeded", 10_000])
  })

  it("does not back off past the enclosing timeout", async () => {
    const inner = policyOf({ idempotent: true, retry: { backoff: { initial: "2 minutes", jitter: "none" } } })
    await expect(policyOf({ timeout: "1 minute" }).run(() => inner.run(() => Promise.reject("down")))).rejects.toBe(
      "down"
    )
  })

  it("inherits the priority and tenant through any depth, unless it has its own", async () => {
    const { seen, run } = recording()
    await policyOf().run(
      async () => {
        await settle()
        await policyOf().run(() => run(() => 1))
        await run(() => run(() => 1), { priority: "critical" })
      },
      { priority: "low", tenant: "acme" }
    )
    await run(() => 1)
    expect(seen).toEqual([
      ["low", "acme"],
      ["critical", "acme"],
      ["critical", "acme"],
      ["normal", undefined]
    ])
  })

  it("inherits nothing from an attempt that has ended", async () => {
    const { seen, run } = recording()
    const background = () =>
      settle().then(() => Promise.all([currentAttempt(), run(({ remainingMs }) => remainingMs > 9000)]))
    const { later } = await policyOf().run(() => ({ later: background() }), { priority: "low", deadline: 5000 })
    expect([await later, seen]).toEqual([[undefined, true], [["normal", undefined]]])
  })

  it("borrows the permit of a full bulkhead that it would wait on for ever", async () => {
    const { run } = policyOf({ bulkhead: { maxConcurrent: 1, maxWait: "1 minute" } })
    expect(await run(() => settle().then(() => run(() => "inner")))).toBe("inner")
  })

  it.each([
    ["its error", () => Promise.reject(new Error("down")), (error: unknown) => error],
    ["its error as a cause", () => Promise.reject(new Error("down")), (cause: unknown) => new Error("a", { cause })],
    ["a string", () => Promise.reject("down"), (error: unknown) => error],
    ["its timeout", never, (error: unknown) => error]
  ])("is not retried again further out, when it fails with %s", async (_, fail, rethrown) => {
    const retrying = { idempotent: true, retry: atOnce }
    const inner = policyOf({ ...retrying, timeout: 2 })
    const work = vi.fn(fail)
    await rejection(policyOf(retrying).run(() => inner.run(work).catch((error) => Promise.reject(rethrown(error)))))
    expect(work).toHaveBeenCalledTimes(3)
  })

  it("that is refused does not count against the enclosing policy's dependency", async () => {
    const outer = policyOf({ circuitBreaker: { window: { consecutive: 1 } } })
    const inner = policyOf({ name: "inner", circuitBreaker: { initialState: "ForcedOpen" } })
    await expect(outer.run(() => inner.run(never))).rejects.toMatchObject({ policy: "inner" })
    expect(outer.circuitBreaker?.state()).toBe("Closed")
  })
})

describe("the caller's AsyncLocalStorage context", () => {
  const user = new AsyncLocalStorage<number>()
  const callers = [0, 1, 2, 3]

  it.each([
    ["a bulkhead's queue", { bulkhead: { maxConcurrent: 1, maxWait: "1 minute" } }, 1],
    ["a rate limit's queue", { rateLimit: { limit: 1, per: 3, maxWait: "1 minute" } }, 1],
    ["a timeout and a retry", { timeout: 3, retry: { backoff: { initial: 2 } } }, 2],
    ["a hedge", { hedge: { after: 3 } }, 2]
  ])("survives %s", async (_, options, answering) => {
    const { run } = policyOf({ idempotent: true, ...options })
    const call = () => run(async ({ attempt }) => (attempt < answering ? never() : user.getStore()))
    expect(await Promise.all(callers.map((id) => user.run(id, call)))).toEqual(callers)
  })

  it("reaches a fallback", async () => {
    const { run } = policyOf({ timeout: 2 })
    const call = () => run(never, { fallback: () => user.getStore() })
    expect(await Promise.all(callers.map((id) => user.run(id, call)))).toEqual(callers)
  })
})
