import { AsyncLocalStorage } from "node:async_hooks"
import { once } from "node:events"
import type { ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { type Policy, toResponse } from "effect-resilience/promise"
import express, { type ErrorRequestHandler } from "express"
import Fastify from "fastify"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { atOnce, never, policyOf, rejection, serve } from "./support.ts"

type Handler = (id: string, signal: AbortSignal) => Promise<unknown>

const requestId = new AsyncLocalStorage<string>()

const untilClosed = (response: ServerResponse): AbortSignal => {
  const controller = new AbortController()
  response.on("close", () => controller.abort())
  return controller.signal
}

const withExpress = async (handle: Handler): Promise<string> => {
  const answerErrors: ErrorRequestHandler = (error, _request, response, next) => {
    const answer = toResponse(error)
    if (answer) response.status(answer.status).set(answer.headers).send(answer.body)
    else next(error)
  }
  const server = express()
    .use((request, _response, next) => requestId.run(request.url, next))
    .get("/:id", async ({ params }, response) => void response.json(await handle(params.id, untilClosed(response))))
    .use(answerErrors)
    .listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

const withFastify = (handle: Handler): Promise<string> => {
  const app = Fastify({ forceCloseConnections: true })
  app.addHook("onRequest", (request, _reply, next) => requestId.run(request.url, next))
  app.get<{ Params: { id: string } }>("/:id", ({ params }, reply) => handle(params.id, untilClosed(reply.raw)))
  app.setErrorHandler((error, _request, reply) => {
    const answer = toResponse(error)
    return answer ? reply.code(answer.status).headers(answer.headers).send(answer.body) : reply.send(error)
  })
  onTestFinished(() => app.close())
  return app.listen({ port: 0, host: "127.0.0.1" })
}

describe.each([
  ["Express", withExpress],
  ["Fastify", withFastify]
])("in %s", (_, start) => {
  it("retries a dependency, leaves other errors to the framework, and answers for an open breaker", async () => {
    const dependency = await serve((response, count) => response.writeHead(count === 2 ? 200 : 503).end('{"score":7}'))
    const circuitBreaker = { window: { consecutive: 1 }, openFor: "1 minute" }
    const risk = policyOf({ name: "secret-name", idempotent: true, retry: atOnce, circuitBreaker })
    const url = await start(async (id, signal) => {
      const response = await risk.fetch(`${dependency.url}/${id}`, { signal })
      if (!response.ok) throw new Error("no score")
      return response.json()
    })
    expect(await (await fetch(`${url}/1`)).json()).toEqual({ score: 7 })
    expect((await fetch(`${url}/2`)).status).toBe(500)
    const refused = await fetch(`${url}/3`)
    const body = await refused.text()
    expect([refused.status, Number(refused.headers.get("retry-after")) > 30]).toEqual([503, true])
    expect(refused.headers.get("content-type")).toMatch(/^application\/problem\+json/)
    expect(JSON.parse(body)).toMatchObject({ code: "dependency-unavailable", retryable: true })
    expect(body).not.toContain("secret-name")
  })

  it("keeps each request's context through a queue, and drops a queued call whose client leaves", async () => {
    const policy = policyOf({ bulkhead: { maxConcurrent: 1, maxWait: "1 minute" } })
    const queued = (count: number) =>
      vi.waitFor(() => expect(policy.snapshot().bulkhead?.queued).toBe(count), { interval: 5, timeout: 10_000 })
    const latch = Promise.withResolvers<void>()
    const work = vi.fn(async () => ({ id: requestId.getStore() }))
    const url = await start((_, signal) => policy.run(work, { signal }))
    const first = policy.run(() => latch.promise)
    const leaving = new AbortController()
    const left = rejection(fetch(`${url}/left`, leaving))
    const calls = ["/a", "/b"].map(async (path) => (await fetch(url + path)).json())
    await queued(3)
    leaving.abort()
    await queued(2)
    latch.resolve()
    expect(await Promise.all(calls)).toEqual([{ id: "/a" }, { id: "/b" }])
    await Promise.all([first, left])
    expect(work).toHaveBeenCalledTimes(2)
  })
})

describe("toResponse", () => {
  const answerOf = async ({ run }: Policy, options?: { correlationId: string }) => {
    const answer = toResponse(await rejection(run(never)), options)
    return { ...answer, body: JSON.parse(answer?.body ?? "") }
  }

  it("says 429 for our own limit, with the wait and a correlation id that is fit for a header", async () => {
    const policy = policyOf({ rateLimit: { limit: 1, per: "1 hour" } })
    await policy.run(() => 1)
    expect(await answerOf(policy, { correlationId: "abc" })).toMatchObject({
      status: 429,
      headers: { "retry-after": expect.stringMatching(/^3\d{3}$/), "x-correlation-id": "abc" },
      body: { code: "rate-limited", correlationId: "abc" }
    })
    expect((await answerOf(policy, { correlationId: "a\r\nb" })).body.correlationId).toMatch(/^[\w-]{36}$/)
  })

  it("says 504 for a timeout, which is not to be retried once we have", async () => {
    expect(await answerOf(policyOf({ timeout: 1 }))).toMatchObject({ status: 504, body: { retryable: true } })
    expect(await answerOf(policyOf({ timeout: 1, idempotent: true, retry: atOnce }))).toMatchObject({
      headers: { "x-should-retry": "false" },
      body: { retryable: false }
    })
  })

  it("says 503 for a policy that has closed, and nothing for other errors", async () => {
    const policy = policyOf()
    await policy.close()
    expect(await answerOf(policy)).toMatchObject({ status: 503, body: { code: "shutting-down" } })
    for (const other of [new Error("mine"), undefined, { name: "TimedOut" }]) expect(toResponse(other)).toBeUndefined()
  })
})
