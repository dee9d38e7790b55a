import { execFileSync } from "node:child_process"
import { once } from "node:events"
import * as http from "node:http"
import * as https from "node:https"
import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb"
import axios from "axios"
import { Effect } from "effect"
import { FetchHttpClient, HttpClient } from "effect/http"
import { Outcome } from "effect-resilience"
import got from "got"
import ky from "ky"
import OpenAI from "openai"
import Stripe from "stripe"
import * as undici from "undici"
import { describe, expect, it } from "vitest"
import { describeWith } from "../support/programs.ts"
import { answering, closedPort, listen, readingOf, serve, underPolicy } from "./support.ts"

type Client = (url: string, headers?: Record<string, string>) => Promise<unknown>

const effectClient = (url: string, headers?: Record<string, string>) =>
  Effect.provide(HttpClient.get(url, { headers }), FetchHttpClient.layer)

/** These give a failing status as a value. */
const givingValues = {
  fetch: (url, headers) => fetch(url, { headers }),
  "undici's fetch": (url, headers) => undici.fetch(url, { headers }),
  "undici's request": (url, headers) => undici.request(url, { headers }),
  "node:http": (url, headers) =>
    new Promise((resolve, reject) =>
      (url.startsWith("https") ? https : http).get(url, { headers }, resolve).on("error", reject)
    ),
  "Effect's client": (url, headers) => Effect.runPromise(effectClient(url, headers)),
  "axios as a stream": (url, headers) =>
    axios.get(url, { headers, proxy: false, validateStatus: null, responseType: "stream" })
} satisfies Record<string, Client>

const general = {
  ...givingValues,
  axios: (url, headers) => axios.get(url, { headers, proxy: false }),
  got: (url, headers) => got(url, { headers, retry: { limit: 0 } }).json(),
  "got without throwing": (url, headers) => got(url, { headers, retry: { limit: 0 }, throwHttpErrors: false }),
  ky: (url, headers) => ky(url, { headers, retry: 0 }).json()
} satisfies Record<string, Client>

const clients = {
  ...general,
  openai: (baseURL) => new OpenAI({ baseURL, apiKey: "test", maxRetries: 0 }).models.retrieve("m"),
  stripe: (url) => {
    const { hostname: host, port, protocol } = new URL(url)
    const options = { host, port, protocol: protocol.slice(0, -1) as "http", maxNetworkRetries: 0, telemetry: false }
    return new Stripe("sk_test_x", options).customers.retrieve("c")
  },
  aws: (endpoint) => {
    const credentials = { accessKeyId: "test", secretAccessKey: "test" }
    const client = new DynamoDBClient({
      endpoint,
      region: "local",
      defaultsMode: "standard",
      credentials,
      maxAttempts: 1
    })
    return client.send(new GetItemCommand({ TableName: "t", Key: {} })).finally(() => client.destroy())
  }
} satisfies Record<string, Client>

describe.each(Object.entries<Client>(clients))("%s", (_, client) => {
  const read = (url: string) => readingOf(() => client(url))

  it("404 takes one attempt, and a dozen leave the breaker closed", async () => {
    const url = await answering(404)
    expect(await read(url)).toMatchObject({ outcome: "success", status: 404, source: "status 404" })
    expect(await underPolicy(() => client(url), { calls: 12 })).toEqual({ attempts: 1, breaker: "Closed" })
  })

  it("503 is retried for a read, and not for a write", async () => {
    const url = await answering(503)
    expect(await read(url)).toMatchObject({ outcome: "overloaded", status: 503, retryable: true })
    expect(await underPolicy(() => client(url))).toMatchObject({ attempts: 3 })
    expect(await underPolicy(() => client(url), { idempotent: false })).toMatchObject({ attempts: 1 })
  })

  it("gives its headers, and the wait that they ask for", async () => {
    const waits = [
      [{ "Retry-After": "2" }, 2_000],
      [{ "Retry-After": "2", "retry-after-ms": "1500" }, 1_500],
      [{ "Retry-After": "Thu Jan  1 00:00:07 1970" }, 7_000]
    ] as const
    for (const [headers, retryAfter] of waits) {
      const reading = await read(await answering(429, headers))
      expect(reading).toMatchObject({ outcome: "overloaded", retryAfter })
      expect([reading.headers?.("retry-after"), reading.headers?.("absent")]).toEqual([
        headers["Retry-After"],
        undefined
      ])
    }
  })

  it("is not retryable when the server says so", async () => {
    for (const header of ["X-Should-Retry", "Stripe-Should-Retry"]) {
      const reading = await read(await answering(500, { [header]: "false" }))
      expect(reading).toMatchObject({ outcome: "transient", retryable: false })
    }
  })

  it("a broken connection is transient", async () => {
    const reading = await read(await serve((request) => request.socket.destroy()))
    expect(reading).toMatchObject({ outcome: "transient", source: expect.stringMatching(/^code /), retryable: true })
  })

  it("a peer that speaks no TLS is fatal", async () => {
    const url = (await answering(200)).replace("http", "https")
    expect(await read(url)).toMatchObject({ outcome: "fatal", retryable: false })
  })

  it("a delivered request is not unsent when its redirect finds a closed port", async () => {
    const url = await answering(303, { location: `http://127.0.0.1:${await closedPort()}` })
    expect((await read(url)).outcome).toMatch(/^(transient|success)$/)
  })
})

it("a closed port is unsent only for the clients that follow no redirects and make no retries", async () => {
  const url = `http://127.0.0.1:${await closedPort()}`
  const unsent = []
  for (const [name, client] of Object.entries<Client>(clients)) {
    const { outcome, source } = await readingOf(() => client(url))
    expect([name, source]).toEqual([name, "code ECONNREFUSED"])
    if (outcome === "unsent") unsent.push(name)
  }
  expect(unsent).toEqual(["undici's request", "node:http"])
})

describe.each(Object.entries<Client>(general))("a request that %s cannot build", (name, client) => {
  it("has an unknown scheme: one attempt, not counted", async () => {
    const url = (await answering(200)).replace("http", "htp")
    expect(await readingOf(() => client(url))).toMatchObject({ outcome: "ignored", retryable: false })
    expect(await underPolicy(() => client(url), { calls: 12 })).toEqual({ attempts: 1, breaker: "Closed" })
  })

  // axios drops the characters that a header cannot hold, and sends the rest.
  if (name.startsWith("axios")) return
  it("has a header that is not Latin-1", async () => {
    const url = await answering(200)
    expect(await readingOf(() => client(url, { "x-file": "報告.pdf" }))).toMatchObject({ outcome: "ignored" })
  })
})

it.each(["fetch", "axios", "got", "ky", "openai"] as const)("%s in a loop of redirects is fatal", async (name) => {
  const url = await answering(302, { location: "/" })
  expect(await readingOf(() => clients[name](url))).toMatchObject({ outcome: "fatal", retryable: false })
})

describeWith("openssl", "a certificate that cannot be trusted", (openssl) => {
  it("is fatal for every client", async () => {
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -out -"
    const pem = execFileSync(openssl, request.split(" "), { stdio: "pipe" })
    const url = `https://127.0.0.1:${await listen(https.createServer({ key: pem, cert: pem }))}`
    for (const [name, client] of Object.entries<Client>(clients)) {
      const expected = { outcome: "fatal", retryable: false, source: "code DEPTH_ZERO_SELF_SIGNED_CERT" }
      expect(await readingOf(() => client(url)), name).toMatchObject(expected)
    }
  })
})

it.each(["openai", "axios", "ky", "got"] as const)("%s out of quota is exhausted, in one attempt", async (name) => {
  const url = await answering(429, {}, { error: { code: "insufficient_quota" } })
  expect(await readingOf(() => clients[name](url))).toMatchObject({ outcome: "exhausted", retryable: false })
  expect(await underPolicy(() => clients[name](url))).toMatchObject({ attempts: 1 })
})

it.each([
  ["ProvisionedThroughputExceededException", "overloaded"],
  ["ThrottlingException", "overloaded"],
  ["TransactionConflictException", "conflict"],
  ["ConditionalCheckFailedException", "success"],
  ["ResourceNotFoundException", "success"]
])("AWS's 400 for %s is %s", async (name, outcome) => {
  const url = await answering(400, {}, { __type: `com.amazonaws.dynamodb.v20120810#${name}` })
  expect(await readingOf(() => clients.aws(url))).toMatchObject({ outcome, status: 400 })
})

it("Stripe's 409 is transient if it asks for a retry", async () => {
  const url = await answering(409, { "stripe-should-retry": "true" })
  expect(await readingOf(() => clients.stripe(url))).toMatchObject({ outcome: "transient", status: 409 })
})

it.each(["axios", "got", "ky", "openai"] as const)("%s with a body that breaks is transient", async (name) => {
  const url = await serve((_, response) => {
    response.writeHead(200, { "content-type": "application/json" }).write("{", () => response.destroy())
  })
  expect(await readingOf(() => clients[name](url))).toMatchObject({ outcome: "transient" })
})

it.each(Object.entries<Client>(givingValues))("discarding a response of %s ends its connection", async (_, client) => {
  let closed: Promise<unknown> | undefined
  const url = await serve((_, response) => {
    closed = once(response, "close")
    response.writeHead(503).write("more to come")
  })
  const response = await client(url)
  Outcome.discard(response)
  await expect(closed).resolves.toEqual([])
  // This also keeps the response from being closed by the garbage collector.
  Outcome.discard(response)
})
