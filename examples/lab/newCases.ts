import { ByteSize, Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Idempotency } from "effect-resilience/layers/http"
import { Notifications } from "./outbox.ts"

// From the text, since `request.json` takes an empty body for null. Effect sets no bound of its own.
const readJson = HttpServerRequest.HttpServerRequest.use(({ text }) => text).pipe(
  Effect.flatMap(Schema.decodeEffect(Schema.fromJsonString(Schema.Json))),
  Effect.provideService(HttpServerRequest.MaxBodySize, ByteSize.mebibytes(1))
)

const createCase = Effect.gen(function* () {
  // Neither a bad body nor a full outbox has had any effect, so they leave the key free.
  yield* readJson.pipe(Effect.tapError(() => Idempotency.allowRetry))
  const id = crypto.randomUUID()
  yield* Notifications.enqueue({ id }).pipe(Effect.tapErrorTag("OutboxFull", () => Idempotency.allowRetry))
  return HttpServerResponse.jsonUnsafe({ id }, { status: 201 })
})

// The lab has no accounts. A real service names the signed-in user here.
const RunOnce = Idempotency.middleware({ caller: () => "anyone" })

export const NewCaseRoutes = HttpRouter.add("POST", "/cases", createCase).pipe(Layer.provide(RunOnce.layer))
