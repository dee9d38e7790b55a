// Both resilient clients, against a server that fails in every way, with bodies that are read, cut short or ignored.
import { getEventListeners, once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { Context, Effect, Layer, Stream } from "effect"
import { FetchHttpClient, HttpBody, HttpClient, type HttpClientResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { createPolicy } from "effect-resilience/promise"
import { makeDice, type Part, unlessZero, type Work, waysToLeave } from "./Part.ts"

/** More than a client reads ahead. */
const large = Buffer.alloc(200_000)

const troubles: ReadonlyArray<(response: ServerResponse) => unknown> = [
  (response) => response.writeHead(500).end("broken"),
  (response) => response.writeHead(503, { "retry-after-ms": "5" }).end(large),
  (response) => response.end(large),
  (response) => response.write("and then silence"),
  (response) => response.write("and then a reset", () => response.destroy()),
  (response) => response.destroy(),
  () => {}
]

const setUp = Effect.gen(function* () {
  const dice = yield* makeDice
  let open = 0
  const server = createServer((request, response) => {
    open++
    response.once("close", () => open--)
    request.resume()
    if (dice.chance() < 0.05) dice.pick(troubles)(response)
    else response.end("ok")
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  const policy = yield* Policy.make({
    name: "client",
    idempotent: true,
    timeout: 800,
    maxKeys: 500,
    retry: { backoff: { initial: 5, max: 20 } },
    hedge: { after: 300 },
    circuitBreaker: { openFor: 50, failureRate: 0.9 },
    bulkhead: { maxConcurrent: 40, maxWait: 100 }
  })
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
  return { ...dice, policy, url, unanswered: () => ({ "requests are open at the server": open }) }
})

const shape = { calls: 100_000, callers: 20, time: "real", rest: 2_000 } as const
const clientOptions = [{}, { idleTimeout: 800, sendDeadline: true, idempotencyKey: "generate" }] as const
const keyOf = (index: number): string | undefined => (index % 10 === 0 ? `key ${index}` : undefined)

export const httpClient: Part = {
  ...shape,
  start: Effect.gen(function* () {
    const { chance, pick, policy, url, unanswered } = yield* setUp
    const transports = [FetchHttpClient.layer, NodeHttpClient.layerNodeHttp, NodeHttpClient.layerUndici]
    const clients = (yield* Effect.forEach(transports, (layer) => Layer.build(layer))).flatMap((built) =>
      clientOptions.map((options) =>
        ResilientClient.withPolicy(Context.get(built, HttpClient.HttpClient), policy, options)
      )
    )
    const readers: ReadonlyArray<(response: HttpClientResponse.HttpClientResponse) => Work> = [
      (response) => response.text,
      (response) => Stream.runDrain(response.stream),
      (response) => Stream.runHead(response.stream),
      () => Effect.void
    ]
    return {
      call: (index) => {
        const client = pick(clients)
        const sent = chance() < 0.8 ? client.get(url) : client.post(url, { body: HttpBody.text("data") })
        const call = Effect.flatMap(sent, (response) => Effect.as(pick(readers)(response), `${response.status}`)).pipe(
          ResilientClient.callWith({ key: keyOf(index) })
        )
        return chance() < 0.05 ? pick(waysToLeave)(call) : call
      },
      leftovers: Effect.sync(() => unlessZero(unanswered()))
    }
  })
}

export const promiseFetch: Part = {
  ...shape,
  start: Effect.gen(function* () {
    const { chance, pick, policy, url, unanswered } = yield* setUp
    const context = yield* Effect.context()
    const policies = clientOptions.map((fetch) => createPolicy(policy, { context, fetch }))
    const shutdown = new AbortController()
    const readers: ReadonlyArray<(response: Response) => unknown> = [
      (response) => response.text(),
      (response) => response.body?.cancel(),
      // It is dropped half read, so only a time limit or a collection can end it.
      (response) => response.body?.getReader().read(),
      () => {}
    ]
    const call = async (index: number): Promise<string> => {
      const signal = chance() < 0.05 ? AbortSignal.timeout(4) : shutdown.signal
      const input = chance() < 0.8 ? url : new Request(url, { method: "PUT", body: "data" })
      const response = await pick(policies).fetch(input, { signal }, { key: keyOf(index) })
      await pick(readers)(response)
      return `${response.status}`
    }
    const listeners = () => ({ "listeners on a signal": getEventListeners(shutdown.signal, "abort").length })
    return {
      call: (index) => Effect.tryPromise({ try: () => call(index), catch: (error) => error }),
      leftovers: Effect.andThen(
        Effect.sync(() => globalThis.gc?.()),
        Effect.delay(
          Effect.sync(() => unlessZero({ ...unanswered(), ...listeners() })),
          300
        )
      )
    }
  })
}
