import type { ServerResponse } from "node:http"
import { type PolicyOptions, toResponse } from "effect-resilience/promise"
import OpenAI from "openai"
import { expect, it, vi } from "vitest"
import { atOnce, policyOf, rejection, serve } from "./support.ts"

const ask = { model: "m", messages: [{ role: "user" as const, content: "hello" }] }

const json = (response: ServerResponse, status: number, body: object, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))

const event = (content: string) => `data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`

const sdk = async (answer: Parameters<typeof serve>[0], options: Partial<PolicyOptions> = {}, maxRetries = 0) => {
  const server = await serve(answer)
  const fetch = { idempotent: true, idleTimeout: "10 seconds" }
  const policy = policyOf({ idempotent: true, retry: atOnce, bulkhead: {}, fetch, ...options })
  const client = new OpenAI({ apiKey: "test", baseURL: server.url, fetch: policy.fetch, maxRetries })
  return { ...server, policy, chat: client.chat.completions }
}

it("gets an answer through a 429, and a 400 as the SDK's own error", async () => {
  const { chat, seen } = await sdk((response, count) => {
    if (count === 1) json(response, 429, { error: { message: "slow down" } }, { "retry-after-ms": "5" })
    else json(response, count === 2 ? 200 : 400, { choices: [{ message: { content: "hi" } }] })
  })
  expect((await chat.create(ask)).choices[0]?.message.content).toBe("hi")
  await expect(chat.create(ask)).rejects.toBeInstanceOf(OpenAI.BadRequestError)
  expect(seen.map(({ body }) => JSON.parse(body))).toEqual([ask, ask, ask])
})

it("does not have its retries multiplied by the SDK's", async () => {
  const { chat, seen } = await sdk((response) => json(response, 500, {}), {}, 2)
  await expect(chat.create(ask)).rejects.toBeInstanceOf(OpenAI.InternalServerError)
  expect(seen).toHaveLength(3)
})

it("streams each piece as it comes, under a permit that ends with the stream or a `break`", async () => {
  let open: ServerResponse | undefined
  const { chat, policy, seen } = await sdk((response) => {
    open = response.writeHead(200, { "content-type": "text/event-stream" })
    open.write(event("a"))
  })
  const inFlight = () => policy.snapshot().bulkhead?.inFlight
  const pieces: Array<unknown> = []
  for await (const { choices } of await chat.create({ ...ask, stream: true })) {
    if (pieces.push(choices[0]?.delta.content) > 1) continue
    expect(inFlight()).toBe(1)
    open?.end(`${event("b")}data: [DONE]\n\n`)
  }
  expect(pieces).toEqual(["a", "b"])
  await vi.waitFor(() => expect(inFlight()).toBe(0))

  for await (const _ of await chat.create({ ...ask, stream: true })) break
  await seen[1]?.closed
  expect(inFlight()).toBe(0)
})

it("fails a stream that goes silent, and the SDK's error for the open breaker is a 503", async () => {
  const { chat } = await sdk((response) => response.write(event("a")), {
    fetch: { idleTimeout: 20 },
    circuitBreaker: { window: { consecutive: 1 } }
  })
  const stream = await chat.create({ ...ask, stream: true })
  await expect(Array.fromAsync(stream)).rejects.toMatchObject({ name: "TimedOut" })
  const refused = await rejection(chat.create(ask))
  expect(refused).toBeInstanceOf(OpenAI.APIConnectionError)
  expect(toResponse(refused)?.status).toBe(503)
})
