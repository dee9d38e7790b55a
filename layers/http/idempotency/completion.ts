// Stores a handler's response or, if that is too large, its summary.
import * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Settings } from "./options.ts"
import { bytesOf, summaryOf } from "./response.ts"
import type { Claim, Store, StoreUnavailable } from "./Store.ts"
import { encode } from "./storedResponse.ts"

/** In bytes. Below this, a response costs the store little more than its summary would. */
const largeBody = 4_096
/** Hundreds at once would hold up a connection that every caller shares, until the others' steps timed out. */
const largeWritesPerCaller = 4

/** Says whether the key was still the claim's. It is safe to repeat. */
export type Complete = (
  claim: Claim,
  secret: string,
  response: HttpServerResponse
) => Effect.Effect<boolean, StoreUnavailable>

export const makeComplete = (store: Store, settings: Settings): Effect.Effect<Complete, never, Scope.Scope> =>
  Effect.map(RcMap.make({ lookup: (_caller: string) => Semaphore.make(largeWritesPerCaller) }), (permits) => {
    /** The lease is no longer renewed, so the wait ends while a part of it is left. */
    const takePermit = ({ caller, lease }: Claim) =>
      RcMap.get(permits, caller).pipe(
        Effect.flatMap((semaphore) => semaphore.takeScoped(1)),
        Effect.timeoutOption(lease / 3),
        Effect.map(Option.isSome)
      )

    return Effect.fnUntraced(function* (claim, secret, response) {
      const size = response.body._tag === "Stream" ? Infinity : (bytesOf(response)?.length ?? 0)
      const fits = size <= settings.maxResponseSize
      if (fits && size < largeBody) return yield* store.complete(claim, encode(response, secret))
      const summary = encode(yield* summaryOf(response), secret)
      // A transaction has a connection to itself.
      return fits && (store.transaction !== undefined || (yield* takePermit(claim)))
        ? yield* store.complete(claim, encode(response, secret), summary)
        : yield* store.complete(claim, summary)
    }, Effect.scoped)
  })
