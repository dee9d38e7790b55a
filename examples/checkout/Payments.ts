// The payment service's interface, which the checkout and each replica share.
import { Schema } from "effect"
import { Rpc, RpcGroup } from "effect/rpc"
import { ResilientRpc } from "effect-resilience/layers/rpc"

/** An order is charged once, however often it is asked for, so any replica may take a repeat. */
const Charge = Rpc.make("Charge", {
  payload: { orderId: Schema.String, cents: Schema.Int },
  success: Schema.Struct({ receipt: Schema.String })
}).pipe(ResilientRpc.idempotent(true))

export const Payments = RpcGroup.make(Charge).middleware(ResilientRpc.Guard)
