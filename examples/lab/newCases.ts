import { Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Idempotency } from "effect-resilience/layers/http"
import { Notifications } from "./outbox.ts"

const createCase = Effect.gen(function* () {
  // Neither a bad body nor a full outbox has had any effect, so they leave the key free.
  yield* HttpServerRequest.schemaBodyJson(Schema.Json).pipe(Effect.tapError(() => Idempotency.allowRetry))
  const id = crypto.randomUUID()
  yield* Notifications.enqueue({ id }).pipe(Effect.tapErrorTag("OutboxFull", () => Idempotency.allowRetry))
  return HttpServerResponse.jsonUnsafe({ id }, { status: 201 })
})

// The lab has no accounts. A real service names the signed-in user here.
const RunOnce = Idempotency.middleware({ caller: () => "anyone" })

export const NewCaseRoutes = HttpRouter.add("POST", "/cases", createCase).pipe(Layer.provide(RunOnce.layer))
