import { once } from "node:events"
import { createServer, type RequestListener, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import { Effect } from "effect"
import { Outcome, Policy } from "effect-resilience"
import { onTestFinished } from "vitest"

/** Listens on loopback until the test ends, and gives the port. */
export const listen = async (server: Server) => {
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void server.close().closeAllConnections())
  return (server.address() as AddressInfo).port
}

export const serve = async (listener: RequestListener) => `http://127.0.0.1:${await listen(createServer(listener))}`

export const answering = (status: number, headers: Record<string, string> = {}, body: object = { error: {} }) =>
  serve((request, response) =>
    request.resume().on("end", () => {
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))
    })
  )

export const closedPort = async () => {
  const server = createServer()
  const port = await listen(server)
  await once(server.close(), "close")
  return port
}

type Call = Effect.Effect<unknown, unknown> | (() => PromiseLike<unknown>)

const effectOf = (call: Call) => (Effect.isEffect(call) ? call : Effect.tryPromise(call))

/** Dates are read as if it were 1970. */
export const readingOf = async (call: Call) => Outcome.read(await Effect.runPromiseExit(effectOf(call)), () => 0)

/** Makes calls under one policy with a retry and a breaker, and gives the first call's attempts and the last state. */
export const underPolicy = (call: Call, { calls = 1, ...options }: Policy.Options & { calls?: number } = {}) =>
  Effect.gen(function* () {
    const retry = { backoff: { initial: 1, max: 1 } }
    const policy = yield* Policy.make({ name: "sdk", idempotent: true, retry, circuitBreaker: {}, ...options })
    let started = 0
    const counted = Effect.suspend(() => {
      started++
      return effectOf(call)
    })
    const once = Effect.exit(policy.protect(counted))
    yield* once
    const attempts = started
    yield* Effect.replicateEffect(once, calls - 1)
    return { attempts, breaker: yield* policy.circuitBreaker.state }
  }).pipe(Effect.scoped, Effect.runPromise)
