import { getEventListeners } from "node:events"
import type { ServerResponse } from "node:http"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { gzipSync } from "node:zlib"
import { InvalidPolicy, TimedOut } from "effect-resilience/promise"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { atOnce, policyOf, rejection, serve } from "./support.ts"

const retrying = { idempotent: true, retry: atOnce, bulkhead: {} } as const
const failOnce = (response: ServerResponse, count: number) =>
  response.writeHead(count === 1 ? 503 : 200).end(`${count}`)
const stall = (response: ServerResponse) => response.write("start")
const streamOf = (text: string) => new Response(text).body
const duplex = { duplex: "half" }

describe("as a drop-in", () => {
  it("sends and gives what fetch does", async () => {
    const { url, seen } = await serve((response, _, { request }) => {
      if (request.url === "/old?a=%20&a") return response.writeHead(307, { location: "/new" }).end()
      const headers = { "set-cookie": ["a=1", "b=2"], "content-encoding": "gzip", date: "now" }
      return response.writeHead(201, "Made", headers).end(gzipSync("é".repeat(100_000)))
    })
    const describe = async (send: typeof fetch) => {
      const init = { method: "post", headers: [["X-One", "1"]] as [[string, string]], body: new URLSearchParams("q=1") }
      const response = (await send(new URL("/old?a=%20&a#part", url), init)).clone()
      const { status, statusText, ok, redirected, type, headers } = response
      const sent = seen.splice(0).map(({ request, body }) => [request.method, request.url, request.headers, body])
      const isResponse = response instanceof Response
      return [
        sent,
        isResponse,
        response.url,
        status,
        statusText,
        ok,
        redirected,
        type,
        [...headers],
        await response.text()
      ]
    }
    expect(await describe(policyOf().fetch)).toEqual(await describe(fetch))
  })

  it.each([204, 304, 302, 404, 999])("gives a %i as a response", async (status) => {
    const { url } = await serve((response) => response.writeHead(status, { location: "/" }).end())
    const response = await policyOf().fetch(url, { redirect: "manual" })
    expect([response.status, await response.text()]).toEqual([status, ""])
  })

  it("rejects with fetch's own errors, and a caller's mistake counts for nothing", async () => {
    const { url, close } = await serve(failOnce)
    close()
    const seen: Array<unknown> = []
    const policy = policyOf({ expected: (error) => seen.push(error) < 0 })
    for (const call of [
      policy.fetch("not a URL"),
      policy.fetch(url, { body: "in a GET" }),
      policy.fetch(url, { headers: { "a b": "c" } })
    ]) {
      await expect(call).rejects.toBeInstanceOf(TypeError)
    }
    expect(policy.snapshot().attempts.failed).toBe(0)
    const error = await rejection(policy.fetch(url))
    expect(error).toMatchObject({ name: "TypeError", cause: { code: "ECONNREFUSED" } })
    expect(seen[0]).toBe(error)
  })

  it("can take the place of the global fetch, and be read with a caller's own buffer", async () => {
    const { url } = await serve((response) => response.end("x".repeat(200_000)))
    vi.stubGlobal("fetch", policyOf().fetch)
    onTestFinished(() => void vi.unstubAllGlobals())
    const reader = ((await fetch(url)).body as ReadableStream).getReader({ mode: "byob" })
    let size = 0
    for (
      let read = await reader.read(new Uint8Array(9999));
      !read.done;
      read = await reader.read(new Uint8Array(9999))
    ) {
      size += read.value.length
    }
    expect(size).toBe(200_000)
  })

  it("refuses bad options of its own when the policy is made", () => {
    expect(() => policyOf({ fetch: { idleTimeout: -1 } })).toThrow(InvalidPolicy)
    expect(() => policyOf({ fetch: { idleTimeout: -1 } })).toThrow(/test: .*fetch\.idleTimeout/s)
  })
})

describe("the client's rules", () => {
  it.each<[string, (url: string) => Parameters<typeof fetch>, number]>([
    ["a GET", (url) => [url], 2],
    ["a PUT", (url) => [url, { method: "PUT", body: "data" }], 2],
    ["a Request's body", (url) => [new Request(url, { method: "PUT", body: "data" })], 2],
    ["a POST", (url) => [url, { method: "POST", body: "data" }], 1],
    ["a POST with a key", (url) => [url, { method: "POST", body: "data", headers: { "Idempotency-Key": "k" } }], 2],
    ["a stream", (url) => [url, { method: "PUT", body: streamOf("data"), ...duplex }], 1],
    ["a Request's stream", (url) => [new Request(url, { method: "PUT", body: streamOf("data"), ...duplex })], 1]
  ])("send %s again only if that is safe", async (title, request, sends) => {
    const { url, seen } = await serve(failOnce)
    const response = await policyOf(retrying).fetch(...request(url))
    expect([response.status, await response.text()]).toEqual([sends === 1 ? 503 : 200, `${sends}`])
    expect(seen.map(({ body }) => body)).toEqual(Array(sends).fill(title === "a GET" ? "" : "data"))
  })

  it("repeat the body as it was at the call, under one generated key", async () => {
    const { url, seen } = await serve(failOnce)
    const body = new TextEncoder().encode("data")
    const call = policyOf({ ...retrying, fetch: { idempotencyKey: "generate" } }).fetch(url, { method: "POST", body })
    body.fill(0)
    await call
    const [first, second] = seen.map(({ body, request }) => [body, request.headers["idempotency-key"]])
    expect(first).toEqual(["data", expect.any(String)])
    expect(second).toEqual(first)
  })

  it("give the last response, and are not repeated by a policy further out", async () => {
    const { url, seen, close } = await serve((response) => response.writeHead(503).end("busy"))
    const statuses: Array<unknown> = []
    const classify = (result: PromiseSettledResult<unknown>) =>
      void (result.status === "fulfilled" && statuses.push(result.value instanceof Response && result.value.status))
    const inner = policyOf({ ...retrying, classify })
    const outer = policyOf(retrying)
    const response = await outer.run(() => inner.fetch(url))
    expect([await response.text(), response.headers.get("x-should-retry"), seen.length]).toEqual(["busy", "false", 3])
    expect(statuses).toEqual([503, 503, 503])
    close()
    await rejection(outer.run(() => inner.fetch(url)))
    expect(inner.snapshot().attempts.failed).toBe(3)
  })

  it("keep state by origin, and pass on the inherited deadline and priority", async () => {
    const sick = await serve((response) => response.writeHead(500).end())
    const well = await serve((response) => response.end())
    const circuitBreaker = { window: { consecutive: 1 } }
    const { fetch } = policyOf({ circuitBreaker, fetch: { key: "origin", sendDeadline: true } })
    await fetch(sick.url)
    await expect(fetch(sick.url)).rejects.toMatchObject({ name: "CircuitOpen" })
    await policyOf().run(() => fetch(well.url), { deadline: 5000, priority: "low" })
    const headers = well.seen[0]?.request.headers
    expect(headers?.["x-priority"]).toBe("low")
    expect(Number(headers?.["x-timeout-ms"])).toBeLessThan(5000)
  })
})

describe("a body", () => {
  it("is held to the timeout, and its stall counts against the dependency", async () => {
    const { url, seen } = await serve(stall)
    const policy = policyOf({ fetch: { idleTimeout: 20 }, circuitBreaker: { window: { consecutive: 1 } } })
    await expect((await policy.fetch(url)).text()).rejects.toBeInstanceOf(TimedOut)
    await seen[0]?.closed
    expect(policy.circuitBreaker?.state()).toBe("Open")
  })

  it.each(["cancelled unread", "cancelled half read", "aborted unread", "aborted half read"])(
    "frees its permit and connection when %s, and leaves no listener",
    async (how) => {
      const { url, seen } = await serve(stall)
      const policy = policyOf({ bulkhead: {}, circuitBreaker: {} })
      const controller = new AbortController()
      const reader = ((await policy.fetch(url, controller)).body as ReadableStream).getReader()
      if (how.endsWith("half read")) await reader.read()
      expect(policy.snapshot().bulkhead?.inFlight).toBe(1)
      if (how.startsWith("cancelled")) await reader.cancel()
      else {
        controller.abort("left")
        await expect(reader.read()).rejects.toBe("left")
      }
      await seen[0]?.closed
      expect(policy.snapshot()).toMatchObject({ bulkhead: { inFlight: 0 }, circuitBreaker: { failed: 0 } })
      expect(getEventListeners(controller.signal, "abort")).toEqual([])
    }
  )

  it("that is dropped half read, with no time limit left, frees its permit when it is collected", async () => {
    setFlagsFromString("--expose-gc")
    const collect = runInNewContext("gc")
    const { url } = await serve((response) => response.write(Buffer.alloc(500_000)))
    const policy = policyOf({ bulkhead: {}, fetch: { idleTimeout: "1 hour" } })
    await policy.fetch(url).then((response) => response.body?.getReader().read())
    await vi.waitFor(
      () => {
        collect()
        expect(policy.snapshot().bulkhead?.inFlight).toBe(0)
      },
      { timeout: 10_000 }
    )
  })

  it("that breaks fails as it does with fetch", async () => {
    const { url } = await serve((response) => response.write("start", () => setTimeout(() => response.destroy(), 5)))
    const read = policyOf()
      .fetch(url)
      .then((response) => response.text())
    await expect(read).rejects.toBeInstanceOf(TypeError)
  })

  it("is not awaited past an abort before the headers, by a Request's own signal too", async () => {
    const controller = new AbortController()
    const { url, seen } = await serve(() => controller.abort("left"))
    await expect(policyOf().fetch(new Request(url, controller))).rejects.toBe("left")
    await seen[0]?.closed
  })
})
