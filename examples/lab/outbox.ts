// News of each case reaches the risk service even if that is down at the time, or this process dies.
import { Layer, Schema } from "effect"
import { HttpBody } from "effect/http"
import { Policy } from "effect-resilience"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { Database } from "./database.ts"
import { RiskClient } from "./Risk.ts"

/** Writes have a policy of their own. It needs no retry, since the outbox tries again. */
class NotifyPolicy extends Policy.Service<NotifyPolicy>()("notify", {
  timeout: "800 millis",
  circuitBreaker: { window: { consecutive: 3 }, openFor: "2 seconds" }
}) {}

export class Notifications extends Outbox.Service<Notifications>()("notifications", {
  schema: Schema.Struct({ id: Schema.String }),
  policy: NotifyPolicy,
  deliver: (message, { key }) =>
    RiskClient.use((client) =>
      client.post("/notify", { body: HttpBody.jsonUnsafe(message), headers: { "idempotency-key": key } })
    )
}) {}

const Store = Layer.provide(OutboxStore.layerSql({ lease: "5 seconds" }), Database)

export const NotificationsLayer = Layer.provide(Notifications.layer, [NotifyPolicy.layer, Store])
