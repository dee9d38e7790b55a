import { once } from "node:events"
import type { AddressInfo } from "node:net"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { RateLimiter } from "effect-resilience"
import express from "express"
import { rateLimit } from "express-rate-limit"
import { tally } from "../../../support/harness.ts"

it.live.each([false, "draft-6", "draft-7", "draft-8"] as const)(
  "keeps within the quota that express-rate-limit reports (standardHeaders: %s)",
  (standardHeaders) =>
    Effect.gen(function* () {
      const limited = rateLimit({ limit: 12, windowMs: 600_000, standardHeaders, legacyHeaders: !standardHeaders })
      const server = express()
        .use(limited, (_, response) => response.end())
        .listen(0, "127.0.0.1")
      yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
      yield* Effect.promise(() => once(server, "listening"))
      const limiter = yield* RateLimiter.make({ limit: 1_000, per: "1 second" })
      const get = Effect.promise(() => fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`)).pipe(
        limiter.protect,
        Effect.match({ onSuccess: ({ status }) => status, onFailure: ({ reason }) => reason })
      )
      yield* get
      expect(tally(yield* Effect.replicateEffect(get, 30, { concurrency: "unbounded" }))).toEqual({
        200: 11,
        Spent: 19
      })
    })
)
