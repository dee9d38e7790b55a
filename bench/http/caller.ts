// One contestant of bench/client.ts. It has a process of its own, so that it pays for its own garbage and no other's.
import { NodeHttpClient } from "@effect/platform-node"
import { Effect, Layer, ManagedRuntime } from "effect"
import { HttpClient } from "effect/http"
import { Policy } from "effect-resilience"
import { Correlation, ResilientClient } from "effect-resilience/layers/http"

export const inFlight = 32

export const transports = {
  fetch: NodeHttpClient.layerFetch,
  undici: NodeHttpClient.layerUndici,
  "node:http": NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })
}

class Full extends Policy.Service<Full>()("bench", {
  idempotent: true,
  deadline: "20 seconds",
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 2 * inFlight },
  rateLimit: { limit: 1e9, per: "1 second", burst: 1e9 }
}) {}

type Client = Pick<HttpClient.HttpClient.With<unknown>, "get">
type Wrap = (bare: HttpClient.HttpClient, policy: Full["Service"]) => Client

export const clients = {
  Bare: (bare) => bare,
  "The policy alone, with no adapter": (bare, policy) => ({
    get: (url) => policy.protect(Effect.tap(bare.get(url), (response) => response.arrayBuffer))
  }),
  "`withPolicy`": (bare, policy) => ResilientClient.withPolicy(bare, policy),
  "With deadline and correlation headers": (bare, policy) =>
    ResilientClient.withPolicy(bare, policy, { sendDeadline: true })
} satisfies Record<string, Wrap>

/** Calls `url` for as many milliseconds as the parent asks, and tells it the requests a second. */
const serveParent = async (transport: keyof typeof transports, name: keyof typeof clients, url: string) => {
  const runtime = ManagedRuntime.make(Layer.merge(transports[transport], Full.layer))
  const wrap: Wrap = clients[name]
  const client = await runtime.runPromise(Effect.zipWith(HttpClient.HttpClient, Full, wrap))
  const request = Effect.flatMap(client.get(url), (response) => response.json)

  process.on("message", async (millis: number) => {
    const start = performance.now()
    let done = 0
    const caller = Effect.whileLoop({
      while: () => performance.now() < start + millis,
      body: () => request,
      step: () => void done++
    })
    const callers = Effect.replicateEffect(caller, inFlight, { concurrency: inFlight, discard: true })
    await runtime.runPromise(name.includes("correlation") ? Correlation.withId("bench")(callers) : callers)
    process.send?.((1000 * done) / (performance.now() - start))
  })
  process.on("disconnect", () => process.exit())
  process.send?.("ready")
}

if (import.meta.main) await serveParent(...(process.argv.slice(2) as Parameters<typeof serveParent>))
