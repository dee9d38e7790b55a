// Takes an order in a transaction, charges it at one of the payment replicas, and marks it paid. The customer names the
// order, and each step can be repeated, so sending the request again finishes an order that was cut short.
import { Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { RpcClient, RpcSerialization } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { Balancer, Policy } from "effect-resilience"
import { Problem } from "effect-resilience/layers/http"
import { ResilientRpc } from "effect-resilience/layers/rpc"
import { ResilientSql } from "effect-resilience/layers/sql"
import { Payments } from "./Payments.ts"

class SoldOut extends Schema.TaggedError<SoldOut>()("SoldOut", {}) {}

const createTables = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`create table if not exists stock (sku text primary key, cents integer, remaining integer)`
  yield* sql`create table if not exists orders (id text primary key, sku text, cents integer, receipt text)`
})

/** Gives the order's price. Only a new order takes from the stock. */
const takeOrder = Effect.fnUntraced(function* (id: string, sku: string) {
  const sql = yield* SqlClient.SqlClient
  const [known] = yield* sql<{ cents: number }>`select cents from orders where id = ${id}`
  if (known) return known.cents
  const [item] = yield* sql<{ cents: number }>`update stock set remaining = remaining - 1
    where sku = ${sku} and remaining > 0 returning cents`
  if (item === undefined) return yield* new SoldOut()
  yield* sql`insert into orders values (${id}, ${sku}, ${item.cents}, null)`
  return item.cents
})

const connect = Effect.fnUntraced(function* (url: string) {
  const protocol = RpcClient.layerProtocolHttp({ url }).pipe(Layer.provide(RpcSerialization.layerJson))
  const services = yield* Layer.build(Layer.merge(protocol, ResilientRpc.layerClient))
  return { url, client: yield* Effect.provide(RpcClient.make(Payments), services) }
})

/** `PUT /orders/:id/:sku`. It needs a `SqlClient` and an `HttpClient`. */
export const checkoutRoutes = (replicaUrls: ReadonlyArray<string>) =>
  HttpRouter.use(
    Effect.fnUntraced(function* (router) {
      const sql = yield* SqlClient.SqlClient
      yield* createTables
      const orders = yield* Policy.make({ name: "orders", idempotent: true, retry: {}, expected: ["SoldOut"] })
      const replicas = yield* Balancer.make({
        ...Policy.adaptive,
        name: "payments",
        idempotent: true,
        timeout: "5 seconds",
        targets: yield* Effect.forEach(replicaUrls, connect)
      })
      const payments = ResilientRpc.withPolicy(Payments, replicas, ({ client }) => client)

      const checkout = Effect.gen(function* () {
        const { id, sku } = yield* HttpRouter.schemaPathParams(Schema.Struct({ id: Schema.String, sku: Schema.String }))
        const cents = yield* ResilientSql.transaction(takeOrder(id, sku), orders)
        // Outside the transaction, which would otherwise hold its locks while another service works.
        const { receipt } = yield* payments.Charge({ orderId: id, cents })
        yield* ResilientSql.transaction(sql`update orders set receipt = ${receipt} where id = ${id}`, orders)
        return HttpServerResponse.jsonUnsafe({ receipt })
      }).pipe(
        Effect.provideService(SqlClient.SqlClient, sql),
        Effect.catchTag("SoldOut", () =>
          Problem.respond({ status: 409, code: "sold-out", title: "The item is sold out", retryable: false })
        )
      )

      yield* router.add("PUT", "/orders/:id/:sku", checkout)
    })
  )
