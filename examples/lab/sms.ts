import { Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { RateLimit } from "effect-resilience/layers/http"

// One quota for all callers, as an SMS provider would set it.
const Quota = RateLimit.middleware({ name: "sms", limit: 10, per: "1 second", by: "all" }).layer

const accepted = HttpServerResponse.jsonUnsafe({ status: "accepted" }, { status: 202 })

export const SmsRoutes = HttpRouter.add("POST", "/sms", accepted).pipe(Layer.provide(Quota))
