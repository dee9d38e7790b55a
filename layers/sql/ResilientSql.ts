/** Transactions under a policy. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Predicate from "effect/Predicate"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { Adapter } from "../../src/extend/index.ts"
import type { PolicyOrService } from "../../src/Policy.ts"
import { deferToOwnTimeout, setTimeouts } from "./transaction/postgresTimeouts.ts"
import { readBody, readTransaction } from "./transaction/read.ts"
import { nonBlockingClient } from "./transaction/sqliteClient.ts"
import { isInDoubt, Transaction } from "./transaction/Transaction.ts"

/** `idempotent` says whether the body may run again after any rollback, and not only after a conflict. */
export interface Options extends Adapter.CallOptions {}

/** The policy that the enclosing transaction runs under. */
const CurrentPolicy = Context.Reference<object | undefined>("effect-resilience/ResilientSql/CurrentPolicy", {
  defaultValue: () => undefined
})

const outermost = <A, E, R>(
  sql: SqlClient,
  body: Effect.Effect<A, E, R>,
  policy: Adapter.Protector<unknown>,
  options: Options
): Effect.Effect<A, unknown, R> => {
  const isPostgres = sql.onDialectOrElse({ pg: () => true, orElse: () => false })
  let latest: Transaction | undefined
  const protocol: Adapter.Protocol = {
    // An injected fault takes the work's place, so its attempt has no transaction.
    read: (exit, attempt) => (latest?.attempt === attempt ? readTransaction(exit, latest) : undefined),
    forbidsRetry: () => (latest?.mayHaveCommitted ? "NotIdempotent" : undefined)
  }
  const begin = (attempt: Adapter.Attempt): Effect.Effect<A, E | SqlError, R> => {
    const transaction = new Transaction(attempt)
    latest = transaction
    return isPostgres
      ? Effect.tapError(transaction.run(sql, setTimeouts(sql, attempt), body), (error) =>
          deferToOwnTimeout(error, attempt)
        )
      : Effect.flatMap(nonBlockingClient(sql), (client) => transaction.run(client, Effect.void, body))
  }
  return Adapter.run(policy, begin, { ...options, protocol, concurrent: false })
}

/** A conflict dooms the whole transaction, so only its owner can try again. */
const savepointProtocol: Adapter.Protocol = { read: readBody, forbidsRetry: () => "NotIdempotent" }

/**
 * Runs the effect in a transaction of the `SqlClient`, with the whole transaction as each attempt. One that a conflict
 * rolled back is repeated, and one whose COMMIT may have landed never is. Inside another transaction it is a savepoint.
 *
 * ```ts
 * Effect.andThen(debit, credit).pipe(ResilientSql.transaction(Database))
 * ```
 */
export const transaction: {
  <Failure, Needs = never>(
    policy: PolicyOrService<Failure, Needs>,
    options?: Options
  ): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E | SqlError | Failure, R | SqlClient | Needs>
  <A, E, R, Failure, Needs = never>(
    self: Effect.Effect<A, E, R>,
    policy: PolicyOrService<Failure, Needs>,
    options?: Options
  ): Effect.Effect<A, E | SqlError | Failure, R | SqlClient | Needs>
} = dual(
  (args) => isPolicy(args[1]),
  <A, E, R>(self: Effect.Effect<A, E, R>, given: PolicyOrService<unknown, R>, options: Options = {}) =>
    Effect.flatMap(Adapter.resolve(given), (policy) =>
      Effect.contextWith((context: Context.Context<SqlClient>) => {
        const sql = Context.get(context, SqlClient)
        const body = Effect.provideService(self, CurrentPolicy, policy)
        if (!Context.getOrUndefined(context, sql.transactionService)) return outermost(sql, body, policy, options)
        // The enclosing attempt has been admitted, charged and timed already.
        if (Context.get(context, CurrentPolicy) === policy) return sql.withTransaction(self)
        const call = { ...options, protocol: savepointProtocol, concurrent: false }
        return Adapter.run(policy, () => sql.withTransaction(body), call)
      })
    )
)

/** A service's class is an Effect too, so the two forms of `transaction` differ in their second argument. */
const isPolicy = (value: unknown): boolean => Effect.isEffect(value) || Predicate.hasProperty(value, "protect")

/** Whether a transaction failed with this error because its COMMIT went unanswered. Only the data can say what happened. */
export const mayHaveCommitted: (error: unknown) => boolean = isInDoubt
