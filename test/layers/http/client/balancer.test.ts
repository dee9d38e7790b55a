import { NodeHttpClient } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Cause, Effect, type Scope } from "effect"
import { HttpClient } from "effect/http"
import { Balancer } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { type Answer, peer, reply, retrying, stoppedPeer, transports } from "./peer.ts"

const echoPath: Answer = (response, request) => void response.end(request.url)

const balanced = Effect.fnUntraced(function* (targets: ReadonlyArray<unknown>) {
  return ResilientClient.withPolicy(yield* HttpClient.HttpClient, yield* Balancer.make({ ...retrying, targets }))
})

const test = <E>(name: string, body: () => Effect.Effect<void, E, HttpClient.HttpClient | Scope.Scope>) =>
  it.effect(name, () => Effect.provide(body(), NodeHttpClient.layerUndici))

test("a target replaces the request's origin, and no path can lead away from it", () =>
  Effect.gen(function* () {
    const client = yield* balanced([new URL("/v1/", (yield* peer(echoPath)).url)])
    const paths = ["/a?b=c", "a", "http://inventory/a", "http://inventory", "@localhost/a", "//localhost/a"]
    expect(yield* Effect.forEach(paths, (path) => Effect.flatMap(client.get(path), ({ text }) => text))).toEqual([
      "/v1/a?b=c",
      "/v1/a",
      "/v1/a",
      "/v1/",
      "/v1/@localhost/a",
      "/v1//localhost/a"
    ])
  }))

test("reads get past an origin that fails, and writes past one that is down", () =>
  Effect.gen(function* () {
    const [failing, healthy] = [yield* peer(reply(503)), yield* peer(reply(200))]
    const [reads, writes] = [
      yield* balanced([failing.url, healthy.url]),
      yield* balanced([yield* stoppedPeer, healthy.url])
    ]
    yield* Effect.replicateEffect(Effect.all([reads.get("/"), writes.post("/")]), 10)
    expect(healthy.seen).toHaveLength(20)
  }))

test("a target that is no URL is a defect that says so", () =>
  Effect.gen(function* () {
    const cause = yield* Effect.flip(Effect.sandbox((yield* balanced([{ port: 1 }])).get("/")))
    expect(Cause.pretty(cause)).toContain("must be URLs")
  }))

it.effect.each(transports)("a target's user and password go as Basic authorization, over $name", ({ layer }) =>
  Effect.gen(function* () {
    const { url, seen } = yield* peer(reply(200))
    const logins = { "ann:secret": "ann:secret", "a%40b:p@ss é": "a@b:p@ss é", key: "key:", ":100%": ":100%" }
    for (const [written, meant] of Object.entries(logins)) {
      const client = yield* balanced([url.replace("//", `//${written}@`)])
      expect((yield* client.get("/a")).request.url).toBe(`${url}/a`)
      yield* client.get("/a", { headers: { Authorization: "Bearer own" } })
      const sent = seen.splice(0).map(({ headers }) => headers.authorization)
      expect(sent).toEqual([`Basic ${Buffer.from(meant).toString("base64")}`, "Bearer own"])
    }
    yield* (yield* balanced([`${url}/@scope`])).get("/a")
    expect(seen.map(({ headers }) => headers.authorization)).toEqual([undefined])
  }).pipe(Effect.provide(layer))
)
