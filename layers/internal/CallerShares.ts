// Keeps one caller from shutting the others out of a bulkhead. A cap on each caller would waste permits wherever all
// requests come from one address, as they do behind a proxy. So a caller may fill the bulkhead, and while it holds most
// of a full one, the others are let in on a small reserve above the limit.

import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Bulkhead from "../../src/Bulkhead.ts"

/** A tenth of the limit, rounded up. A limit of 1 has none, since it is meant as a lock. */
const usualReserve = (limit: number): number => Math.ceil((limit - 1) / 10)

/** Runs a request in the bulkhead. It must call `leave` once, when the request is over. */
type Run<A, E, R> = (bulkhead: Bulkhead.Bulkhead, leave: () => void) => Effect.Effect<A, E, R>

const uncounted = (): void => {}

export class CallerShares {
  private readonly bulkhead: Bulkhead.Bulkhead
  private readonly reserveSize: number | undefined
  private readonly reserve: Effect.Effect<Bulkhead.Bulkhead>
  /** Each caller's requests that hold or await a permit. A caller with none has no entry, so this never fills up. */
  private readonly held = new Map<string, number>()
  private total = 0
  /** The last caller to overtake the one before. Nobody can overtake a caller who holds most of a full bulkhead. */
  private largest = ""
  /** Kept out of `held`, so that a service with one caller never touches the map. */
  private heldByLargest = 0

  /** The reserve is a bulkhead too, named `NAME-reserve`. It is made when first needed, so most dashboards never list it. */
  static make(bulkhead: Bulkhead.Bulkhead, reserveSize?: number): Effect.Effect<CallerShares, never, Scope.Scope> {
    return Effect.contextWith((context: Context.Context<Scope.Scope>) => {
      const made = Effect.provideContext(Bulkhead.make({ name: `${bulkhead.name}-reserve` }), context)
      return Effect.map(
        Effect.cached(Effect.orDie(made)),
        (reserve) => new CallerShares(bulkhead, reserveSize, Effect.uninterruptible(reserve))
      )
    })
  }

  private constructor(
    bulkhead: Bulkhead.Bulkhead,
    reserveSize: number | undefined,
    reserve: Effect.Effect<Bulkhead.Bulkhead>
  ) {
    this.bulkhead = bulkhead
    this.reserveSize = reserveSize
    this.reserve = reserve
  }

  /** Counts the request at once, so call it only as the result is about to run. */
  admit<A, E, R>(caller: string, run: Run<A, E, R>): Effect.Effect<A, E, R> {
    if (this.reserveSize === 0) return run(this.bulkhead, uncounted)
    if (caller === this.largest || !this.oneHoldsMost) return this.counted(caller, run)
    return Effect.flatMap(this.reserveWithRoom(), (reserve) =>
      reserve ? run(reserve, uncounted) : this.counted(caller, run)
    )
  }

  /** The reserve, if the bulkhead is full and the reserve is not. */
  private reserveWithRoom(): Effect.Effect<Bulkhead.Bulkhead | undefined> {
    return Effect.gen({ self: this }, function* () {
      const { available, limit, inFlight } = yield* this.bulkhead.snapshot
      // An adaptive limit may have fallen far below what is in flight, because of that very caller's slow requests.
      const size = this.reserveSize ?? usualReserve(Math.max(limit, inFlight))
      if (available > 0 || size === 0) return undefined
      const reserve = yield* this.reserve
      const present = yield* reserve.snapshot
      if (present.limit !== size) yield* Effect.orDie(reserve.resize(size))
      return present.inFlight < size ? reserve : undefined
    })
  }

  private get oneHoldsMost(): boolean {
    return this.heldByLargest * 2 > this.total
  }

  private counted<A, E, R>(caller: string, run: Run<A, E, R>): Effect.Effect<A, E, R> {
    this.count(caller, 1)
    return run(this.bulkhead, () => this.count(caller, -1))
  }

  private count(caller: string, change: 1 | -1): void {
    this.total += change
    if (caller === this.largest) {
      this.heldByLargest += change
      return
    }
    const held = (this.held.get(caller) ?? 0) + change
    const overtakes = held > this.heldByLargest
    if (held === 0 || overtakes) this.held.delete(caller)
    else this.held.set(caller, held)
    if (!overtakes) return
    if (this.heldByLargest > 0) this.held.set(this.largest, this.heldByLargest)
    this.largest = caller
    this.heldByLargest = held
  }
}
