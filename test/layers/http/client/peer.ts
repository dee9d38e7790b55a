// A scripted HTTP server on loopback, and the three transports to call it with.
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { Effect, Fiber, Schedule } from "effect"
import { HttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy, type ResilienceError } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"

export const transports = [
  { name: "fetch", layer: NodeHttpClient.layerFetch },
  { name: "undici", layer: NodeHttpClient.layerUndici },
  { name: "node:http", layer: NodeHttpClient.layerNodeHttp }
] as const

export interface Seen {
  readonly method: string | undefined
  readonly headers: IncomingHttpHeaders
  readonly body: string
  /** Whether the exchange is over: answered in full, or its connection closed. */
  over: boolean
}

export type Answer = (response: ServerResponse, request: IncomingMessage) => void

export const reply =
  (status: number, body = "", headers: Record<string, string> = {}): Answer =>
  (response) =>
    response.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body)

/** Sends the headers and one byte, and never the rest. */
export const stall =
  (status = 200): Answer =>
  (response) =>
    response.writeHead(status).write("x")

export const hang: Answer = () => {}

export const reset: Answer = (response) => response.socket?.resetAndDestroy()

export const listen = (handle: (request: IncomingMessage, response: ServerResponse) => void) =>
  Effect.acquireRelease(
    Effect.callback<ReturnType<typeof createServer>>((resume) => {
      const server = createServer(handle).listen(0, "127.0.0.1", () => resume(Effect.succeed(server)))
    }),
    (server) => Effect.callback<void>((resume) => server.close(() => resume(Effect.void)).closeAllConnections())
  ).pipe(Effect.map((server) => `http://127.0.0.1:${(server.address() as AddressInfo).port}`))

/** Answers each request, once it has all of it, with the next of `answers`. The last one repeats. */
export const peer = Effect.fnUntraced(function* (...answers: [Answer, ...Array<Answer>]) {
  const seen: Array<Seen> = []
  const url = yield* listen((request, response) => {
    let body = ""
    request.on("data", (chunk) => {
      body += chunk
    })
    request.on("end", () => {
      const entry = { method: request.method, headers: request.headers, body, over: false }
      response.on("close", () => {
        entry.over = true
      })
      answers[Math.min(seen.push(entry), answers.length) - 1]?.(response, request)
    })
  })
  return { url, seen }
})

/** The address of a server of this test's that has stopped, so that connections to it are refused. */
export const stoppedPeer = Effect.scoped(listen(() => {}))

const networkTurn = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 2)))

/** Waits for something that the network does, whichever clock the test runs on. */
export const eventually = (condition: () => boolean) =>
  networkTurn.pipe(
    Effect.repeat({ until: condition, schedule: Schedule.recurs(5000) }),
    Effect.andThen(() => (condition() ? Effect.void : Effect.die(new Error(`never became true: ${condition}`))))
  )

/** Three attempts with no wait between them. */
export const retrying = { name: "peer", idempotent: true, retry: { backoff: { initial: 0 } } } as const

/** The transport's client under a new policy. */
export const clientWith = Effect.fnUntraced(function* (options: Policy.Options, client?: ResilientClient.Options) {
  const policy: Policy.Policy<ResilienceError> = yield* Policy.make({
    name: "peer",
    ...options,
    idempotent: options.idempotent ?? true
  })
  return { policy, client: ResilientClient.withPolicy(yield* HttpClient.HttpClient, policy, client) }
})

export const inFlight = (policy: Policy.Policy<unknown>) =>
  Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead?.inFlight)

/** Runs the effect while the test clock moves on in small steps, with a turn for the network between them. */
export const untilDone = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(effect)
    for (let step = 0; step < 5000 && fiber.pollUnsafe() === undefined; step++) {
      yield* networkTurn
      yield* TestClock.adjust(10)
    }
    return yield* Fiber.join(fiber)
  })
