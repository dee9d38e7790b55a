// Keeps one caller from shutting the others out of a bulkhead. A cap on each caller would waste permits wherever all
// requests come from one address, as they do behind a proxy. So a caller may fill the bulkhead, and while it holds most
// of a full one, the others are let in on a small reserve above the limit.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type { Bulkhead } from "../../../src/Bulkhead.ts"
import type { Admission } from "./Admission.ts"
import { clientKey } from "./clientAddress.ts"

/** A tenth of the limit, rounded up. A limit of 1 has none, since it is meant as a lock. */
const usualReserve = (limit: number): number => Math.ceil((limit - 1) / 10)

export class CallerShares {
  private readonly bulkhead: Bulkhead
  private readonly reserve: number | undefined
  /** Each caller's requests that hold or await a permit. A caller with none has no entry, so this never fills up. */
  private readonly held = new Map<string, number>()
  private total = 0
  /** The last caller to overtake the one before. Nobody can overtake a caller who holds most of a full bulkhead. */
  private largest = ""
  private inReserve = 0

  constructor(bulkhead: Bulkhead, reserve: number | undefined) {
    this.bulkhead = bulkhead
    this.reserve = reserve
  }

  /** Runs `guarded`, which is `handler` behind the bulkhead, or else `handler` on the reserve. */
  admit<E, R>(
    admission: Admission,
    guarded: Effect.Effect<HttpServerResponse, E, R>,
    handler: Effect.Effect<HttpServerResponse, E, R>
  ): Effect.Effect<HttpServerResponse, E, R> {
    if (this.reserve === 0) return guarded
    return Effect.withFiber(({ context }) => {
      const request = Context.getOrUndefined(context, HttpServerRequest)
      return request ? this.admitCaller(clientKey(request), admission, guarded, handler) : guarded
    })
  }

  private admitCaller<E, R>(
    caller: string,
    admission: Admission,
    guarded: Effect.Effect<HttpServerResponse, E, R>,
    handler: Effect.Effect<HttpServerResponse, E, R>
  ): Effect.Effect<HttpServerResponse, E, R> {
    if (caller === this.largest || !this.oneHoldsMost) return this.counted(caller, admission, guarded)
    return Effect.flatMap(this.bulkhead.snapshot, ({ available, limit, inFlight }) => {
      // An adaptive limit may have fallen far below what is in flight, because of that very caller's slow requests.
      const reserve = this.reserve ?? usualReserve(Math.max(limit, inFlight))
      if (available > 0 || this.inReserve >= reserve) return this.counted(caller, admission, guarded)
      this.inReserve++
      admission.onRelease = () => this.inReserve--
      return handler
    })
  }

  private get oneHoldsMost(): boolean {
    return (this.held.get(this.largest) ?? 0) * 2 > this.total
  }

  private counted<A>(caller: string, admission: Admission, guarded: A): A {
    this.count(caller, 1)
    admission.onRelease = () => this.count(caller, -1)
    return guarded
  }

  private count(caller: string, change: 1 | -1): void {
    const held = (this.held.get(caller) ?? 0) + change
    this.total += change
    if (held === 0) this.held.delete(caller)
    else this.held.set(caller, held)
    if (caller !== this.largest && held > (this.held.get(this.largest) ?? 0)) this.largest = caller
  }
}
