import { once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { setImmediate } from "node:timers/promises"
import { Effect, Exit, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Policy as Core } from "effect-resilience"
import { createPolicy, type Policy, type PolicyOptions } from "effect-resilience/promise"
import { onTestFinished } from "vitest"

export const never = (): Promise<never> => new Promise(() => {})

export const atOnce = { backoff: { initial: 0 } } as const

// biome-ignore lint/suspicious/noExplicitAny: as the reason in a `catch` is
export const rejection = (promise: Promise<unknown>): Promise<any> =>
  promise.then(
    (value) => Promise.reject(new Error(`It resolved with ${value}`)),
    (error) => error
  )

/** Lets the scheduler's tasks, and those that they queue, run. */
export const settle = async (): Promise<void> => {
  for (let turn = 0; turn < 5; turn++) await setImmediate()
}

export const policyOf = (options: Partial<PolicyOptions> = {}): Policy => {
  const policy = createPolicy({ name: "test", ...options })
  onTestFinished(policy.close)
  return policy
}

/** Policies on one `TestClock`. */
export const virtualTime = async () => {
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const context = await Effect.runPromise(
    Scope.provide(Effect.provide(Effect.context<never>(), TestClock.layer()), scope)
  )
  const run = <A>(effect: Effect.Effect<A, unknown, Scope.Scope>) =>
    Effect.runPromiseWith(context)(Scope.provide(effect, scope))
  return {
    run,
    context,
    policy: async ({ holdAbandonedFor, ...options }: Partial<PolicyOptions>) =>
      createPolicy(await run(Core.make({ name: "test", ...options } as { name: string })), {
        context,
        holdAbandonedFor
      }),
    advance: async (millis: number) => {
      await settle()
      await run(TestClock.adjust(millis))
      await settle()
    }
  }
}

export interface Received {
  readonly request: IncomingMessage
  readonly body: string
  /** Resolves when the response has ended, or its connection has. */
  readonly closed: Promise<unknown>
}

/** A server on loopback. `count` is 1 for its first request. */
export const serve = async (answer: (response: ServerResponse, count: number, received: Received) => unknown) => {
  const seen: Array<Received> = []
  const server = createServer(async (request, response) => {
    const closed = once(response, "close")
    const received = { request, closed, body: await text(request).catch(() => "") }
    answer(response, seen.push(received), received)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const close = (): void => void server.close().closeAllConnections()
  onTestFinished(close)
  return { seen, close, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }
}
