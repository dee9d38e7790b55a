// Requests a second through the full client policy, beside the bare client, for each transport. The server is a process
// of its own, on loopback. Rounds alternate, so that a change in the machine's load falls on both.
import { fork } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { Effect } from "effect"
import { HttpClient } from "effect/http"
import { Policy } from "effect-resilience"
import { Correlation, ResilientClient } from "effect-resilience/layers/http"

const inFlight = 32
const requestsPerRound = 1_600
const warmUpRounds = 7
const rounds = 9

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

const compare = Effect.fnUntraced(function* (name: string, url: string) {
  const bare = yield* HttpClient.HttpClient
  const policy = yield* fullPolicy
  const contest = Effect.all({
    bare: round(bare, url),
    ours: round(ResilientClient.withPolicy(bare, policy, { sendDeadline: true }), url),
    // What the policy costs before any handling of HTTP: the floor for ours.
    floor: round(HttpClient.transformResponse(bare, policy.protect), url)
  })
  const results = (yield* Effect.replicateEffect(contest, warmUpRounds + rounds)).slice(warmUpRounds)
  const cells = [
    median(results.map(({ bare }) => bare.perSecond)),
    median(results.map(({ ours }) => ours.perSecond)),
    `${median(results.map(({ bare, ours }) => (100 * ours.perSecond) / bare.perSecond))}%`,
    `${median(results.map(({ bare, floor }) => (100 * floor.perSecond) / bare.perSecond))}%`,
    `${median(results.map(({ bare }) => bare.cpu))} → ${median(results.map(({ ours }) => ours.cpu))}`
  ]
  console.log(`| ${name} | ${cells.join(" | ")} |`)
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
  console.log(`${inFlight} GETs in flight, each read as JSON: the median of ${rounds} rounds.\n`)
  console.log(
    "| Transport | Bare, req/s | With the policy | Share | Share with `protect` alone | CPU per request, µs |\n|-|-|-|-|-|-|"
  )
  for (const [name, layer] of Object.entries(transports)) {
    if (!name.includes(process.argv[2] ?? "")) continue
    const run = compare(name, `http://127.0.0.1:${port}/score`)
    await Effect.runPromise(run.pipe(Correlation.withId("bench"), Effect.scoped, Effect.provide(layer)))
  }
  server.disconnect()
}
