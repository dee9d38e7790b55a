import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import OpenAI from "openai"
import { fixedWindow } from "../../../../bench/batch/quotas.ts"

it.live("every call through OpenAI's SDK succeeds against a quota, and a spent account ends at once", () =>
  Effect.gen(function* () {
    const quota = fixedWindow(100)
    const seen = { accepted: 0, refused: 0, outOfCredit: false }
    const server = createServer((_, response) => {
      const { accepted, nextIn } = quota(performance.now(), 100)
      const ok = accepted && !seen.outOfCredit
      seen[ok ? "accepted" : "refused"]++
      const error = { message: "slow down", code: seen.outOfCredit ? "insufficient_quota" : "rate_limit_exceeded" }
      response.setHeader("content-type", "application/json")
      response.writeHead(ok ? 200 : 429, ok ? {} : { "retry-after-ms": Math.ceil(nextIn) })
      response.end(JSON.stringify(ok ? { id: "m" } : { error }))
    })
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    const baseURL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    const client = new OpenAI({ baseURL, apiKey: "test", maxRetries: 0 })
    const policy = yield* Policy.make({ ...Policy.batch, name: "models", idempotent: true })
    const call = policy.protect(Effect.tryPromise((signal) => client.models.retrieve("m", { signal })))

    yield* Effect.replicateEffect(call, 80, { concurrency: 25 })
    expect([seen.accepted, (yield* policy.snapshot).pacing?.slowDowns]).toEqual([80, seen.refused])
    const before = seen.refused
    seen.outOfCredit = true
    expect(yield* Effect.flip(call)).toMatchObject({ cause: { code: "insufficient_quota" } })
    expect(seen.refused).toBe(before + 1)
  })
)
