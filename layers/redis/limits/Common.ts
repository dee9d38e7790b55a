import { Line } from "../../../src/internal/collections/Line.ts"
import { makeTimer, type Timer } from "../../../src/internal/time/Timers.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import type { Gauge } from "./Gauge.ts"
import { type Lane, pacedWait, roomIn, waitFor } from "./Lane.ts"

/** Ahead of a waiter's own timer, so that a turn that comes exactly at `maxWait` is taken. */
export const turnDepth = 100

/** The limits that count all keys together, and the keys that wait for them, which take turns. */
export class Common {
  gauges: ReadonlyArray<Gauge> = []
  /** How often the timer has fired since a call was last admitted. */
  racesLost = 0
  private readonly store: SharedStore
  private readonly wake: (lane: Lane) => void
  private readonly line = new Line<Lane>()
  private parkedCost = 0
  private readonly timer: Timer = makeTimer(() => {
    this.racesLost++
    this.serve()
  })

  constructor(store: SharedStore, wake: (lane: Lane) => void) {
    this.store = store
    this.wake = wake
  }

  get contended(): boolean {
    return this.line.size > 0
  }

  /** The cost that stands between a new call of this lane and these limits. */
  aheadOf(lane: Lane): number {
    return this.parkedCost - (lane.parked?.cost ?? 0) + lane.waitingCost
  }

  /** How much the lane may ask for without overtaking another. */
  allowanceFor(lane: Lane, now: number): number {
    if (!this.contended) return Number.POSITIVE_INFINITY
    return lane.allowance ?? roomIn(this.gauges, now) - this.parkedCost + (lane.parked?.cost ?? 0)
  }

  /** A lane that is in line keeps its place. */
  park(lane: Lane, cost: number): void {
    this.parkedCost += cost - (lane.parked?.cost ?? 0)
    lane.parked = { place: lane.parked?.place ?? this.line.join(lane), cost }
  }

  unpark(lane: Lane): void {
    lane.allowance = undefined
    if (!lane.parked) return
    this.line.leave(lane.parked.place)
    this.parkedCost = this.contended ? this.parkedCost - lane.parked.cost : 0
    lane.parked = undefined
  }

  /** Wakes as many lanes as there seems to be room for, or sets a timer for the first. */
  serve(): void {
    const { store, gauges, line } = this
    const now = store.now()
    const first = line.first?.parked
    const waiter = line.first?.waiting.first
    const wait = waiter ? pacedWait(gauges, waiter, this.racesLost, now) : 0
    store.timers.set(this.timer, wait > 0 ? now + wait : Number.POSITIVE_INFINITY, now, turnDepth)
    if (!first || wait > 0) return
    const spareEach = Math.max(0, roomIn(gauges, now) - this.parkedCost) / line.size
    let ahead = 0
    for (let place: typeof first.place | undefined = first.place; place; place = place.next) {
      const lane = place.value
      const cost = lane.parked?.cost ?? 0
      if (waitFor(gauges, ahead, cost, now) > 0) return
      ahead += cost
      if (lane.asking) continue
      lane.allowance = cost + spareEach
      this.wake(lane)
    }
  }
}
