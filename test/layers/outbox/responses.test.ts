import { NodeHttpClient } from "@effect/platform-node"
import { describe, expect, vi } from "@effect/vitest"
import axios from "axios"
import { Effect, Layer, Logger } from "effect"
import { HttpClient, HttpClientRequest, HttpClientResponse } from "effect/http"
import { SqlClient } from "effect/sql"
import type { Outbox } from "effect-resilience/layers/outbox"
import got from "got"
import * as undici from "undici"
import { newSqlite } from "../../support/databases.ts"
import { eventually, ids, outboxTo, type Post, status, testsOn, until } from "./support.ts"

const test = testsOn(newSqlite)

const promised =
  (post: (url: string, init: { method: "POST"; headers: Record<string, string> }) => Promise<unknown>): Post =>
  (url, headers) =>
    Effect.tryPromise(() => post(url, { method: "POST", headers }))

const following =
  (layer: Layer.Layer<HttpClient.HttpClient>): Post =>
  (url, headers) =>
    Effect.flatMap(Layer.build(layer), (context) =>
      Effect.provide(
        HttpClient.HttpClient.use((client) => HttpClient.followRedirects(client).post(url, { headers })),
        context
      )
    ) as Effect.Effect<unknown, unknown>

const streaming: Record<string, Post> = {
  FetchHttpClient: (url, headers) => HttpClient.post(url, { headers }),
  "NodeHttpClient on node:http": following(NodeHttpClient.layerNodeHttp),
  "NodeHttpClient on undici": following(NodeHttpClient.layerUndici),
  fetch: promised(fetch),
  "undici's fetch": promised(undici.fetch),
  "undici's request": promised(undici.request)
}

const clients: Record<string, Post> = {
  ...streaming,
  axios: promised((url, init) => axios(url, { ...init, proxy: false, validateStatus: null })),
  got: promised((url, init) => got(url, { ...init, throwHttpErrors: false, methodRewriting: true }))
}

describe.each(Object.entries(clients))("with %s", (name, post) => {
  test("a redirect to a sign-in page is no delivery, nor is a 503", function* () {
    const answers = [302, 303, 307, 503].map((code) => status(code, { location: "/sign-in" }))
    // A 307 repeats the request itself, and these clients do not say that they followed one.
    if (/^NodeHttpClient|axios/.test(name)) answers.splice(2, 1)
    const { outbox, receiver, drained } = yield* outboxTo(status(200), { post, policy: {} })
    for (const [id, answer] of answers.entries()) {
      receiver.answer = (response) => (receiver.posts.length < 3 ? answer(response) : response.end())
      expect((yield* outbox.send(id))._tag).toBe("Accepted")
      expect([(yield* drained).deadLetters, receiver.posts.splice(0)]).toEqual([0, [id, id, id]])
    }
    receiver.answer = status(422)
    expect(yield* Effect.flip(outbox.send(9))).toMatchObject({ _tag: "HttpClientError", response: { status: 422 } })
  })
})

describe.each(Object.entries(streaming))("with %s", (_, post) => {
  test("a 200 whose body never ends is delivered once, and its connection is closed", function* () {
    let [closed, written] = [0, 0]
    const megabyte = Buffer.alloc(2 ** 20)
    const { receiver, enqueue, drained } = yield* outboxTo(
      (response, id) => {
        response.on("close", () => closed++).write("{")
        const pour = () => written++ < 100 && response.write(megabyte, (error) => error || pour())
        if (id === 1) pour()
      },
      { post }
    )
    yield* enqueue([0, 1])
    expect([(yield* drained).deadLetters, receiver.posts.toSorted()]).toEqual([0, [0, 1]])
    yield* until(() => closed === 2)
    expect(written).toBeLessThan(50)
  })
})

test("a redirect is no delivery even if `deliver` keeps the response to itself", function* () {
  const post: Post = (url) => Effect.flatMap(HttpClient.post(url), (response) => response.text)
  const { outbox } = yield* outboxTo(status(302, { location: "/sign-in" }), { post })
  expect((yield* outbox.send(1))._tag).toBe("Accepted")
})

test("a caller gets Delivered although the body outlasts the policy's timeout", function* () {
  // The headers need no socket, so only the body can meet the timeout.
  const endless = vi.fn((url: string) =>
    Effect.succeed(HttpClientResponse.fromWeb(HttpClientRequest.post(url), new Response(new ReadableStream())))
  )
  const { outbox } = yield* outboxTo(status(200), { post: endless, policy: { timeout: 500 } })
  expect([(yield* outbox.send(1))._tag, (yield* outbox.stats).depth]).toEqual(["Delivered", 0])
  expect(endless).toHaveBeenCalledOnce()
})

describe.each(Object.entries(streaming).slice(0, 3))("with %s", (_, post) => {
  test("a caller can read a small body, even if `deliver` has read it", function* () {
    const read = (value: unknown) => (value as HttpClientResponse.HttpClientResponse).text
    for (const deliver of [post, (...args: Parameters<Post>) => Effect.tap(post(...args), read)]) {
      const { outbox, receiver } = yield* outboxTo(status(200), { post: deliver })
      expect(yield* read(((yield* outbox.send(1)) as Outbox.Delivered<unknown>).value)).toBe("body")
      receiver.answer = status(400)
      expect(yield* read(((yield* Effect.flip(outbox.send(2))) as { response: unknown }).response)).toBe("body")
    }
  })
})

test("a stored message outlives an answer that does not blame it", function* () {
  const answers = [401, 403, 404, 405, 409, 410].map((code) => status(code))
  answers.push(status(403, { "retry-after": "0" }), status(400, { "retry-after": "0" }))
  const { receiver, enqueue, drained } = yield* outboxTo((response, id) =>
    receiver.posts.filter((posted) => posted === id).length < 3 ? answers[id]?.(response) : response.end()
  )
  yield* enqueue(ids(answers.length))
  expect([(yield* drained).deadLetters, receiver.posts.length]).toEqual([0, 3 * answers.length])
})

test("a stored message is a dead letter after one answer that blames it", function* () {
  const { receiver, enqueue, drained } = yield* outboxTo((response, id) => status(id)(response))
  yield* enqueue([400, 413, 415, 422])
  expect([(yield* drained).deadLetters, receiver.posts.length]).toEqual([4, 4])
})

test("a caller gets a 404 or a 409, but not a 401 or the 409 for our own first attempt", function* () {
  const policy = { retry: { maxAttempts: 2 } }
  const { outbox, receiver } = yield* outboxTo((response, id) => status(id)(response), { policy })
  for (const code of [404, 409])
    expect(yield* Effect.flip(outbox.send(code))).toMatchObject({ response: { status: code } })
  receiver.answer = (response) => (receiver.posts.length === 3 ? response.destroy() : status(409)(response))
  expect((yield* outbox.send(1))._tag).toBe("Accepted")
  receiver.answer = status(401)
  expect((yield* outbox.send(2))._tag).toBe("Accepted")
})

test("no query value or credential is stored or logged", function* () {
  const logged: Array<unknown> = []
  const post: Post = (url, headers) => HttpClient.post(`${url}?key=hunter2&sig=hunter3`, { headers })
  const { outbox, enqueue } = yield* outboxTo(
    (response, id) => (id === 0 ? response.destroy() : status(id, { location: "/?ticket=hunter4" })(response)),
    { post, policy: {}, maxAttempts: 1 }
  ).pipe(Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])))
  yield* enqueue([0, 302, 400, 500])
  yield* eventually(outbox.stats, ({ deadLetters }) => deadLetters === 4)
  const rows = yield* SqlClient.SqlClient.use((sql) => sql`SELECT last_failure FROM resilience_outbox`)
  expect(logged).toHaveLength(4)
  for (const entry of [...rows, ...logged]) expect(JSON.stringify(entry)).toMatch(/^(?!.*hunter).*127\.0\.0\.1/)
})
