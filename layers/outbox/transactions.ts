import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as SqlClient from "effect/sql/SqlClient"

const isTransaction = (service: unknown): service is SqlClient.TransactionConnection.Service =>
  Array.isArray(service) && typeof service[1] === "number" && Predicate.hasProperty(service[0], "executeValues")

/**
 * Whether any SQL client has a transaction open here. Each client keeps its own under a key of its own, and may itself be
 * out of reach, so they are found by the shape that `TransactionConnection.Service` declares.
 */
export const inAnyTransaction: Effect.Effect<boolean> = Effect.contextWith((context: Context.Context<never>) =>
  Effect.map(
    Effect.forEach([...context.mapUnsafe.values()].filter(isTransaction), (transaction) =>
      Effect.isSuccess(SqlClient.activeTransactionConnection(transaction))
    ),
    (open) => open.includes(true)
  )
)
