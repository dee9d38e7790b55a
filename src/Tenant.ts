/** Who work is for. Tenants that wait for one bulkhead share its permits fairly, by time held. */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import { CurrentCaller } from "./internal/caller.ts"

/**
 * Counts every protected call inside the effect as this tenant's, on child fibers too.
 *
 * ```ts
 * handleRequest.pipe(Tenant.set(account.id))
 * ```
 */
export const set: {
  (tenant: string | undefined): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, tenant: string | undefined): Effect.Effect<A, E, R>
} = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, tenant: string | undefined) =>
  Effect.updateService(self, CurrentCaller, ({ priority }) => ({ priority, tenant }))
)

export const current: Effect.Effect<string | undefined> = CurrentCaller.useSync(({ tenant }) => tenant)
