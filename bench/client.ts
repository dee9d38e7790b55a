// Requests a second through the full client policy, beside the bare client, for each transport. The server is a process
// of its own, on loopback. Rounds alternate, so that a change in the machine's load falls on both.
import { fork } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { Effect, Struct } from "effect"
import { HttpClient } from "effect/http"
import { Policy } from "effect-resilience"
import { Correlation, ResilientClient } from "effect-resilience/layers/http"

const inFlight = 32
const requestsPerRound = 480
const warmUpMillis = 4_500
const measureMillis = 5_000

const transports = {
  fetch: NodeHttpClient.layerFetch,
  undici: NodeHttpClient.layerUndici,
  "node:http": NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })
}

const fullPolicy = Policy.make({
  name: "bench",
  idempotent: true,
  deadline: "20 seconds",
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 2 * inFlight },
  rateLimit: { limit: 1e9, per: "1 second", burst: 1e9 }
})

const round = Effect.fnUntraced(function* <E>(client: HttpClient.HttpClient.With<E>, url: string) {
  const request = Effect.flatMap(client.get(url), (response) => response.json)
  const caller = Effect.replicateEffect(request, requestsPerRound / inFlight, { discard: true })
  const [cpu, start] = [process.cpuUsage(), performance.now()]
  yield* Effect.replicateEffect(caller, inFlight, { concurrency: inFlight, discard: true })
  const { user, system } = process.cpuUsage(cpu)
  return { perSecond: (1000 * requestsPerRound) / (performance.now() - start), cpu: (user + system) / requestsPerRound }
})

const median = (values: ReadonlyArray<number>): number =>
  Math.round(values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN)

const repeatFor = Effect.fnUntraced(function* <A, E>(millis: number, effect: Effect.Effect<A, E>) {
  const results: Array<A> = []
  for (const end = performance.now() + millis; performance.now() < end; ) results.push(yield* effect)
  return results
})

const compare = Effect.fnUntraced(function* (transport: string, url: string) {
  const bare = yield* HttpClient.HttpClient
  const policy = yield* fullPolicy
  const withHeaders = ResilientClient.withPolicy(bare, policy, { sendDeadline: true })
  const contest = Effect.all({
    Bare: round(bare, url),
    // What the policy costs before any handling of HTTP: the floor for ours.
    "`policy.protect` alone": round(HttpClient.transformResponse(bare, policy.protect), url),
    "`withPolicy`": round(ResilientClient.withPolicy(bare, policy), url),
    "The same, sending a deadline and a correlation id": Correlation.withId("bench")(round(withHeaders, url))
  })
  yield* repeatFor(warmUpMillis, contest)
  const rounds = yield* repeatFor(measureMillis, contest)
  for (const name of Struct.keys(rounds[0] as (typeof rounds)[number])) {
    const cells = [
      median(rounds.map((all) => all[name].perSecond)),
      `${median(rounds.map((all) => (100 * all[name].perSecond) / all.Bare.perSecond))}%`,
      median(rounds.map((all) => all[name].cpu)),
      `${median(rounds.map((all) => (100 * all.Bare.cpu) / all[name].cpu))}%`
    ]
    console.log(`| ${transport} | ${name} | ${cells.join(" | ")} |`)
  }
})

if (process.send) {
  const server = createServer((_, response) =>
    response.setHeader("content-type", "application/json").end('{"score":42}')
  )
  server.listen(0, "127.0.0.1", () => process.send?.((server.address() as AddressInfo).port))
  process.on("disconnect", () => process.exit())
} else {
  const server = fork(import.meta.filename)
  const [port] = await once(server, "message")
  console.log(`${inFlight} GETs in flight, each read as JSON: the median of rounds of ${requestsPerRound}.\n`)
  console.log("| Transport | Client | Requests a second | Share | CPU per request, µs | Share by CPU |\n|-|-|-|-|-|-|")
  for (const [name, layer] of Object.entries(transports)) {
    if (!name.includes(process.argv[2] ?? "")) continue
    const run = compare(name, `http://127.0.0.1:${port}/score`)
    await Effect.runPromise(run.pipe(Effect.scoped, Effect.provide(layer)))
  }
  server.disconnect()
}
