import * as Effect from "effect/Effect"
import { type Call, type Cost, makeTimer, type Timer, timerSlack } from "../../extend/Pattern.ts"
import { LinkedList, type ListNode } from "../../internal/collections/LinkedList.ts"
import type { Charge } from "./Charge.ts"
import { amountOf, CostTotal, type Demand } from "./cost.ts"
import type { Meter } from "./meters.ts"
import type { RateLimitState } from "./RateLimitState.ts"
import type { RateLimitWaiter, Refuser } from "./RateLimitWaiter.ts"

/** What the queue needs of its limiter. */
export interface QueueOwner<M extends Meter> extends Refuser<M> {
  readonly common: RateLimitState<M>
  /** The waiter has left the queue, since there is room for it. */
  admit(waiter: RateLimitWaiter<M>, now: number): void
  /** Whether the wait may turn out shorter than it looks. */
  mayGetRefund(charge: Charge<M>): boolean
}

/** Deeper than any waiter's own timer, so that room which comes exactly at `maxWait` is taken. */
const timerDepth = 100
/** Processes that share a limit race for its room. One that keeps losing pauses, up to this long, to spare the store. */
const longestPauseMillis = 100

/** The calls that wait for one state's limits, in order. */
class WaitList<M extends Meter> {
  readonly waiters = new LinkedList<RateLimitWaiter<M>>()
  readonly cost = new CostTotal()
  readonly timer: Timer
  /** The timers of the clock that `timer` was last set on. */
  timers: Call["timers"] | undefined = undefined
  /** For a key's list: its first call's place in the common list, if it has one. */
  inCommon: ListNode<RateLimitWaiter<M>> | undefined = undefined

  constructor(onTimer: () => void) {
    this.timer = makeTimer(onTimer)
  }

  add(waiter: RateLimitWaiter<M>, first: boolean): ListNode<RateLimitWaiter<M>> {
    this.cost.add(waiter.charge.cost)
    return first ? this.waiters.joinFirst(waiter) : this.waiters.join(waiter)
  }

  remove(place: ListNode<RateLimitWaiter<M>>): void {
    this.waiters.leave(place)
    this.cost.add(place.value.charge.cost, -1)
    if (this.waiters.size === 0) this.timers?.cancel(this.timer)
  }
}

/**
 * The calls that wait for room. Each waits in its key's list and then, from the head of that, in the common one, so keys
 * take turns. Nothing is reserved ahead: a waiter that leaves simply moves the others up.
 */
export class RateLimitQueue<M extends Meter> {
  private readonly owner: QueueOwner<M>
  private readonly byKey = new Map<RateLimitState<M>, WaitList<M>>()
  private readonly common: WaitList<M> = new WaitList(() => this.serveAgain(this.common))

  constructor(owner: QueueOwner<M>) {
    this.owner = owner
  }

  /** How many keys have waiters. */
  get keys(): number {
    return this.byKey.size
  }

  states(): Array<RateLimitState<M>> {
    return [...this.byKey.keys()]
  }

  /** The keys whose limits hold a call up: those that wait for their own, and the first that waits for the common ones. */
  blocked(): Array<RateLimitState<M>> {
    const first = this.common.waiters.first?.charge.state
    return this.states().filter((state) => state === first || !this.byKey.get(state)?.inCommon)
  }

  waitersOf(state: RateLimitState<M>): Array<RateLimitWaiter<M>> {
    return this.byKey.get(state)?.waiters.toArray() ?? []
  }

  sizeOf(state: RateLimitState<M>): number {
    return this.byKey.get(state)?.waiters.size ?? 0
  }

  /** Whether a call of this key would overtake nobody. */
  isClear(state: RateLimitState<M>): boolean {
    return this.byKey.size === 0 || (this.common.waiters.size === 0 && !this.byKey.has(state))
  }

  /** The calls that a new one of this key would find before it, at its own limits or at the common ones. */
  aheadOf(state: RateLimitState<M>, acrossKeys: boolean): Demand | undefined {
    if (this.byKey.size === 0) return undefined
    const own = this.byKey.get(state)
    if (!acrossKeys) return own?.cost
    const inBoth = own?.inCommon?.value.charge.cost
    const twice = (limit?: string) => (inBoth === undefined ? 0 : limit === undefined ? 1 : amountOf(inBoth, limit))
    return { of: (limit) => this.common.cost.of(limit) + (own?.cost.of(limit) ?? 0) - twice(limit) }
  }

  /** How long a new call would wait. */
  waitFor(state: RateLimitState<M>, cost: Cost, now: number): number {
    const { common } = this.owner
    const wait = state.waitFor(cost, now, this.aheadOf(state, false))
    return common.meters.length === 0 ? wait : Math.max(wait, common.waitFor(cost, now, this.aheadOf(state, true)))
  }

  /** `first` is for a waiter that was admitted, and then found its room taken. `serve` must follow. */
  add(waiter: RateLimitWaiter<M>, first = false): void {
    const { state } = waiter.charge
    const list: WaitList<M> = this.byKey.get(state) ?? new WaitList(() => this.serveAgain(list))
    this.byKey.set(state, list)
    const place = list.add(waiter, first)
    waiter.moveTo("queue", () => {
      if (list.inCommon?.value === waiter) this.leaveCommon(list)
      list.remove(place)
      if (list.waiters.size === 0) this.byKey.delete(state)
    })
    if (!first) return
    this.leaveCommon(list)
    list.inCommon = this.common.add(waiter, true)
  }

  /** Admits whoever now has room, of this key and in the common list, and sets timers for the next. */
  serve(state: RateLimitState<M>, time: { now(): number }): void {
    if (this.byKey.size === 0) return
    const { owner, common } = this
    const now = time.now()
    this.advance(state, now)
    for (let waiter = common.waiters.first; waiter; waiter = common.waiters.first) {
      const { state, cost } = waiter.charge
      const wait = owner.common.waitFor(cost, now)
      // A debt, or another process, may have taken the room that its own limits had.
      if (state.waitFor(cost, now) > 0) this.leaveCommon(this.byKey.get(state) as WaitList<M>)
      else if (wait === 0) {
        waiter.dequeue()
        owner.admit(waiter, now)
      } else if (this.keepWaiting(common, waiter, wait, now)) return
      this.advance(state, now)
    }
  }

  /** The head of a key's list joins the common list once its own limits have room. */
  private advance(state: RateLimitState<M>, now: number): void {
    const list = this.byKey.get(state)
    for (let waiter = list?.waiters.first; list && waiter && !list.inCommon; waiter = list.waiters.first) {
      const wait = state.waitFor(waiter.charge.cost, now)
      if (wait === 0) list.inCommon = this.common.add(waiter, false)
      else if (this.keepWaiting(list, waiter, wait, now)) return
    }
  }

  /** Sets the list's timer for its head, or refuses the head if its room can no longer come in time. */
  private keepWaiting(list: WaitList<M>, head: RateLimitWaiter<M>, wait: number, now: number): boolean {
    const { charge, call, racesLost } = head
    const patience = (head.waitsUntil ?? Number.POSITIVE_INFINITY) - now
    if (wait > patience + timerSlack && !this.owner.mayGetRefund(charge)) {
      head.dequeue()
      head.resume(Effect.succeed(this.owner.refuseSpent(charge)))
      return false
    }
    const pause = Math.min(wait * 2 ** (racesLost - 1), longestPauseMillis, patience)
    if (list.timers !== call.timers) list.timers?.cancel(list.timer)
    list.timers = call.timers
    list.timers.set(list.timer, now + Math.max(wait, pause), now, timerDepth)
    return true
  }

  private serveAgain({ waiters: { first } }: WaitList<M>): void {
    if (first) this.serve(first.charge.state, first.call)
  }

  private leaveCommon(list: WaitList<M>): void {
    if (list.inCommon) this.common.remove(list.inCommon)
    list.inCommon = undefined
  }
}
