import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"

/** One run's request for a key. Durations are whole milliseconds, which the store measures on its own clock. */
export interface Claim {
  /** A hash of the caller, the route and the `Idempotency-Key`. */
  readonly key: string
  /** A hash of the caller alone, by which the store keeps one caller from filling it. */
  readonly caller: string
  /** A hash of the rest of the request. */
  readonly fingerprint: string
  /** Unique to this run. Once the key has passed to another token, this run's later steps change nothing. */
  readonly token: string
  /** How long the claim holds without a `renew`. */
  readonly lease: number
  /** How long the key is remembered after the last write to it. Never less than the lease. */
  readonly timeToLive: number
  /** Whether to take the key from a claim whose lease has run out. */
  readonly takeOver: boolean
}

export type Verdict =
  /** The key is now this claim's. */
  | { readonly _tag: "Claimed" }
  | { readonly _tag: "Completed"; readonly response: string }
  /** The key belongs to a request with another fingerprint. */
  | { readonly _tag: "Mismatch" }
  /** Another claim holds the key. */
  | { readonly _tag: "Running" }
  /** Another claim's lease has run out, and `takeOver` was not set. */
  | { readonly _tag: "Abandoned" }
  /** There is no room for a new key. */
  | { readonly _tag: "Full" }
  /** There is room, but this caller has used its part of it. */
  | { readonly _tag: "QuotaExceeded" }

/** The store failed, or gave no answer. The step may still have taken effect. */
export class StoreUnavailable extends Data.TaggedError("StoreUnavailable")<{ readonly cause: unknown }> {}

/** Where keys are kept. Each step is atomic across every process that shares the store. */
export interface Store {
  readonly claim: (claim: Claim) => Effect.Effect<Verdict, StoreUnavailable>
  /** Starts the lease anew. */
  readonly renew: (claim: Claim) => Effect.Effect<void, StoreUnavailable>
  /**
   * Stores the response, and says whether the key was still this claim's. Repeating it gives the same answer. A large
   * response comes with a short `summary`, to be stored in its place if the caller has no room left.
   */
  readonly complete: (claim: Claim, response: string, summary?: string) => Effect.Effect<boolean, StoreUnavailable>
  /** Frees the key, unless it has a response. */
  readonly release: (claim: Claim) => Effect.Effect<void, StoreUnavailable>
  /** Runs the handler and `complete` so that both take effect or neither does. Only a database can. */
  readonly transaction?: <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E | StoreUnavailable, R>
}

export class IdempotencyStore extends Context.Service<IdempotencyStore, Store>()(
  "effect-resilience/IdempotencyStore"
) {}
