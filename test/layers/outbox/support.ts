import { once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { it } from "@effect/vitest"
import { Effect, Layer, Logger, Schedule, Schema } from "effect"
import { FetchHttpClient, HttpClient } from "effect/http"
import { Policy } from "effect-resilience"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import type { Database } from "../../support/databases.ts"

export const eventually = <A, E, R>(effect: Effect.Effect<A, E, R>, passes: (result: A) => boolean) =>
  Effect.repeat(effect, { until: passes, schedule: Schedule.spaced("10 millis") })

export const until = (holds: () => boolean) => eventually(Effect.void, holds)

export const ids = (count: number, first = 0) => Array.from({ length: count }, (_, index) => first + index)

/** Declares tests that have a store in a new database, on the live clock, since the database keeps the time. */
export const testsOn = (database: Database) => {
  const store = Layer.provideMerge(OutboxStore.layerSql({ pollEvery: "20 millis", timeout: "20 seconds" }), database)
  const services = Layer.mergeAll(store, FetchHttpClient.layer, Logger.layer([]))
  return (title: string, body: () => Generator<Effect.Effect<unknown, unknown, unknown>>) =>
    it.live(title, () => Effect.gen(body).pipe(Effect.scoped, Effect.provide(services)) as Effect.Effect<void>)
}

type Answer = (response: ServerResponse, id: number, request: IncomingMessage) => unknown

export const status =
  (code: number, headers = {}) =>
  (response: ServerResponse) =>
    response.writeHead(code, headers).end("body")

/** A server that notes the id in the path of each POST, and gives a sign-in page to anything else. */
const startReceiver = Effect.fnUntraced(function* (answer: Answer) {
  const receiver = { answer, posts: [] as Array<number>, url: "" }
  const server = createServer((request, response) => {
    if (request.method !== "POST" || request.url === "/sign-in") return response.end("Please sign in")
    const id = Number.parseInt(request.url?.slice(1) ?? "", 10)
    receiver.posts.push(id)
    return receiver.answer(response, id, request)
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  receiver.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return receiver
})

export type Post = (
  url: string,
  headers: Record<string, string>
) => Effect.Effect<unknown, unknown, HttpClient.HttpClient>

interface Wiring extends Pick<Outbox.Options<number, unknown, unknown, never, never>, "maxAttempts" | "schedule"> {
  readonly post?: Post
  readonly policy?: Policy.Options
}

/** An outbox of numbers, each of which it posts to a receiver on loopback. */
export const outboxTo = Effect.fnUntraced(function* (answer: Answer, wiring: Wiring = {}) {
  const {
    post = (url, headers) => HttpClient.post(url, { headers }),
    policy: policyOptions = { circuitBreaker: {} },
    ...options
  } = wiring
  const receiver = yield* startReceiver(answer)
  const policy = yield* Policy.make({ name: "mail", ...policyOptions, idempotent: true })
  const outbox = yield* Outbox.make({
    name: "notices",
    schema: Schema.Int,
    policy,
    schedule: Schedule.spaced(20),
    deliver: (id, { key }) => post(`${receiver.url}/${id}`, { "idempotency-key": key }),
    ...options
  })
  const enqueue = (messages: ReadonlyArray<number>) => Effect.forEach(messages, (id) => outbox.enqueue(id))
  return { receiver, policy, outbox, enqueue, drained: eventually(outbox.stats, ({ depth }) => depth === 0) }
})
