import { execFile } from "node:child_process"
import { promisify } from "node:util"
import {
  batch,
  createBalancer,
  createGroup,
  type GroupOptions,
  InvalidPolicy,
  NoTargets,
  PolicyClosed
} from "effect-resilience/promise"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { freePort } from "../../support/processes.ts"
import { describeWithRedis } from "../../support/redis.ts"
import { root } from "../../support/typeCheck.ts"
import { atOnce, policyOf, rejection, serve } from "./support.ts"

const groupOf = (options?: GroupOptions) => {
  const group = createGroup(options)
  onTestFinished(group.close)
  return group
}

const admitted = async (calls: Array<Promise<unknown>>) =>
  (await Promise.allSettled(calls)).filter(({ status }) => status === "fulfilled").length

describe("a balancer", () => {
  it("retries on another target, and follows new lists at once", async () => {
    const balancer = createBalancer({
      name: "stock",
      idempotent: true,
      retry: atOnce,
      budget: false,
      targets: ["sick", "well"]
    })
    onTestFinished(balancer.close)
    const ask = () =>
      balancer.run(async (target, { signal }) =>
        target === "sick" || signal.aborted ? Promise.reject(new Error("down")) : target
      )
    for (let call = 0; call < 20; call++) expect(await ask()).toBe("well")
    expect(balancer.snapshot().balancer.targets.map(({ label }) => label)).toEqual(["sick", "well"])
    balancer.setTargets([])
    await expect(ask()).rejects.toBeInstanceOf(NoTargets)
    expect(await balancer.run(String, { fallback: () => "none" })).toBe("none")
    balancer.setTargets(["far"], "standby")
    expect(await ask()).toBe("far")
  })

  it("fetches a path, or a Request, from the target that is well", async () => {
    const sick = await serve((response) => response.writeHead(503).end())
    const well = await serve((response, _, { request, body }) => response.end(`${request.url} ${body}`))
    const targets = [sick.url, `${well.url}/v1`]
    const { fetch, close } = createBalancer({ name: "stock", idempotent: true, retry: atOnce, targets })
    onTestFinished(close)
    for (let round = 0; round < 3; round++) {
      expect(await (await fetch("/items?id=1")).text()).toBe("/v1/items?id=1 ")
      const request = new Request(`${sick.url}/item`, { method: "PUT", body: "data" })
      expect(await (await fetch(request)).text()).toBe("/v1/item data")
    }
  })

  it("sends each target its own user and password", async () => {
    const { url } = await serve((response, count, { request }) =>
      response.writeHead(count % 2 ? 503 : 200).end(`${request.url} ${request.headers.authorization}`)
    )
    const targets = ["a", "b"].map((user) => `${url.replace("//", `//${user}:secret@`)}/${user}`)
    const { fetch, close } = createBalancer({ name: "stock", idempotent: true, retry: atOnce, targets })
    onTestFinished(close)
    for (const input of ["/x", new Request("http://stock/x")]) {
      expect(await (await fetch(input)).text()).toBeOneOf(
        ["a", "b"].map((user) => `/${user}/x Basic ${btoa(`${user}:secret`)}`)
      )
    }
  })

  it("refuses targets that are no list", () => {
    expect(() => createBalancer({ name: "stock", targets: "a" as never })).toThrow(InvalidPolicy)
    expect(() => createBalancer({ name: "stock", targets: [1] }).setTargets(1 as never)).toThrow(InvalidPolicy)
  })
})

it("the batch preset waits out a 429 for every call", async () => {
  const { url } = await serve((response, count) =>
    response.writeHead(count <= 2 ? 429 : 200, { "retry-after-ms": "5" }).end()
  )
  const crm = policyOf({ ...batch, idempotent: true })
  const responses = await Promise.all([1, 2, 3].map(() => crm.fetch(url)))
  expect(responses.map(({ status }) => status)).toEqual([200, 200, 200])
})

describe("a group", () => {
  it("has Prometheus text for its own members alone, from their first call", async () => {
    const [group, other] = [groupOf({ metrics: { prefix: "shop" } }), groupOf()]
    await group.createPolicy({ name: "risk", circuitBreaker: {} }).run(() => 1)
    await group.createBalancer({ name: "stock", targets: ["a"] }).run(String)
    await other.createPolicy({ name: "mail", bulkhead: {} }).run(() => 1)
    const text = await group.prometheus()
    expect(text).toMatch(/^shop_circuitbreaker_calls_seconds_count\{(?=.*name="risk")(?=.*kind="successful").*\} 1$/m)
    expect(text).toMatch(/^shop_balancer.*target="a"/m)
    expect(text).not.toContain("mail")
    expect(await group.isSharing()).toBe(false)
  })

  it("closes its members, even before it has loaded", async () => {
    const group = createGroup()
    const { run } = group.createPolicy({ name: "risk" })
    const waiting = rejection(run(() => 1))
    await group.close()
    expect(await waiting).toBeInstanceOf(PolicyClosed)
    await expect(group.createPolicy({ name: "late" }).run(() => 1)).rejects.toBeInstanceOf(PolicyClosed)
  })

  it("refuses bad options, and starts no call without the sharing that was asked for", async () => {
    expect(() => createGroup({ reddis: {} } as never)).toThrow(InvalidPolicy)
    const group = groupOf({ redis: { url: "http://127.0.0.1", expectedReplicas: 2 } })
    const work = vi.fn()
    await expect(group.createPolicy({ name: "risk" }).run(work)).rejects.toBeInstanceOf(InvalidPolicy)
    await expect(group.ready()).rejects.toThrow(/url/)
    expect(work).not.toHaveBeenCalled()
  })

  it("keeps to its share of a limit while Redis is down", async () => {
    const group = groupOf({ redis: { url: `redis://127.0.0.1:${await freePort()}`, expectedReplicas: 2 } })
    const { run } = group.createPolicy({ name: "sms", rateLimit: { limit: 10, per: "1 hour" } })
    const count = await admitted(Array.from({ length: 10 }, () => run(() => 1)))
    expect([count > 0 && count <= 5, await group.isSharing()]).toEqual([true, false])
  })

  it("loads nothing of Redis unless it is asked to", async () => {
    const program = `
      import { registerHooks } from "node:module"
      registerHooks({ load: (url, context, next) => (/(layers|node_modules).@?redis/.test(url) && console.log(url), next(url, context)) })
      const { createGroup } = await import("effect-resilience/promise")
      console.log(await createGroup().createPolicy({ name: "a", rateLimit: { limit: 1, per: 1 } }).run(() => "done"))`
    const flags = ["--conditions=effect-resilience-source", "--input-type=module", "--eval", program]
    expect((await promisify(execFile)(process.execPath, flags, { cwd: root })).stdout).toBe("done\n")
  })
})

describeWithRedis("groups that share a Redis", (redis) => {
  it("keep one rate limit from their first call, and one breaker", async () => {
    const options = { redis: { url: redis().url, expectedReplicas: 2, quorum: 1, timeout: "5 seconds" } }
    const groups = [groupOf(options), groupOf(options)] as const
    const [busy, quiet] = groups.map((group) =>
      group.createPolicy({ name: "sms", rateLimit: { limit: 10, per: "1 hour" } })
    )
    expect(await admitted(Array.from({ length: 8 }, async () => busy?.run(() => 1)))).toBe(8)
    expect(await admitted(Array.from({ length: 8 }, async () => quiet?.run(() => 1)))).toBe(2)
    expect(await groups[0].isSharing()).toBe(true)

    const [first, second] = groups.map((group) =>
      group.createPolicy({ name: "risk", circuitBreaker: { window: { consecutive: 1 }, openFor: "1 minute" } })
    )
    await second?.run(() => 1)
    await first?.run(() => Promise.reject(new Error("down"))).catch(String)
    await vi.waitFor(() => expect(second?.circuitBreaker?.state()).toBe("Open"), { timeout: 10_000 })
  })
})
