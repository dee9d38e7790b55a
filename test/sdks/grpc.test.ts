import { promisify } from "node:util"
import * as grpc from "@grpc/grpc-js"
import { expect, it, onTestFinished } from "vitest"
import { closedPort, readingOf, underPolicy } from "./support.ts"

const path = "/test.Test/Call"
const bytes = (buffer: Buffer) => buffer

const failingWith = (code: grpc.status) => {
  const server = new grpc.Server()
  onTestFinished(() => server.forceShutdown())
  server.register(path, (_: unknown, answer: grpc.sendUnaryData<Buffer>) => answer({ code }), bytes, bytes, "unary")
  return promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure())
}

const callTo = (port: number, message = Buffer.of()) => {
  const options = { "grpc.enable_retries": 0, "grpc.enable_http_proxy": 0 }
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), options)
  onTestFinished(() => client.close())
  return () => promisify(client.makeUnaryRequest.bind(client))(path, bytes, bytes, message)
}

it.each([
  ["NOT_FOUND", "success"],
  ["INVALID_ARGUMENT", "success"],
  ["UNAUTHENTICATED", "success"],
  ["RESOURCE_EXHAUSTED", "overloaded"],
  ["UNAVAILABLE", "transient"],
  ["DEADLINE_EXCEEDED", "transient"],
  ["UNIMPLEMENTED", "fatal"]
] as const)("%s is %s", async (name, outcome) => {
  const call = callTo(await failingWith(grpc.status[name]))
  expect(await readingOf(call)).toMatchObject({ outcome, source: `gRPC ${name}`, status: undefined })
})

it("NOT_FOUND takes one attempt, and a dozen leave the breaker closed", async () => {
  const call = callTo(await failingWith(grpc.status.NOT_FOUND))
  expect(await underPolicy(call, { calls: 12 })).toEqual({ attempts: 1, breaker: "Closed" })
})

it("a message over the size limit is not taken for overload", async () => {
  const call = callTo(await failingWith(grpc.status.NOT_FOUND), Buffer.alloc(5_000_000))
  expect(await readingOf(call)).toMatchObject({ outcome: "ignored", retryable: false })
})

it("a closed port is retried for a read, and not for a write", async () => {
  const call = callTo(await closedPort())
  expect(await underPolicy(call)).toMatchObject({ attempts: 3 })
  expect(await underPolicy(call, { idempotent: false })).toMatchObject({ attempts: 1 })
})
