import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import type { Mode } from "../../../src/internal/breaker/machine.ts"
import { type Board, everyKey, type News, type Target } from "./Board.ts"
import { type Answer, keptFor, maxCircuits, type Order } from "./script.ts"

/** An order of this replica's that Redis has not confirmed. */
interface Unconfirmed {
  readonly mode: Mode
  /** On this replica's clock. */
  readonly givenAt: number
  sending: boolean
}

/** Carries an operator's `forceOpen`, `disable`, `metricsOnly` and `reset` to every replica. The latest stands. */
export class Orders {
  private readonly breaker: Breaker
  private readonly board: Board
  private readonly onObeyed: (target: Target) => void
  private readonly startedAt: number
  /** The same on Redis's clock, once Redis has been heard from. */
  private startedInRedis: number | undefined = undefined
  /** The orders that this replica has obeyed. It puts them back if Redis loses them. */
  private readonly obeyed = new Map<Target, Order>()
  private readonly unconfirmed = new Map<Target, Unconfirmed>()
  private readonly restoring = new Set<Order>()

  constructor(breaker: Breaker, board: Board, onObeyed: (target: Target) => void) {
    this.breaker = breaker
    this.board = board
    this.onObeyed = onObeyed
    this.startedAt = board.link.now()
  }

  /** The local breaker has obeyed already. */
  give(target: Target, mode: Mode): void {
    if (target === everyKey) this.unconfirmed.clear()
    this.supersede(target)
    if (this.unconfirmed.size >= maxCircuits && !this.unconfirmed.has(target)) return
    const order = { mode, givenAt: this.board.link.now(), sending: false }
    this.unconfirmed.set(target, order)
    this.send(target, order, undefined)
  }

  /** Whether what Redis says of this key is about to be replaced by an order of ours. */
  overrules(target: Target): boolean {
    return this.unconfirmed.has(everyKey) || this.unconfirmed.has(target)
  }

  /** Sends the orders that were given while Redis was away, under the time when they were given. */
  catchUp(): void {
    const { link } = this.board
    for (const [target, order] of this.unconfirmed) {
      if (!order.sending) this.send(target, order, Math.floor(link.toRedisTime(order.givenAt)))
    }
    const usual = this.obeyed.get(everyKey)?.mode ?? "Closed"
    const horizon = link.toRedisTime(link.now()) - keptFor.order
    for (const [target, { mode, at }] of this.obeyed) {
      if (target !== everyKey && mode === usual && at < horizon) this.obeyed.delete(target)
    }
  }

  hear({ all, records, complete, now }: News): void {
    // The estimate errs late, by as much as a slow command took. It cannot be later than the first news.
    this.startedInRedis ??= Math.min(this.board.link.toRedisTime(this.startedAt), Math.floor(now))
    if (all) this.obey(everyKey, all)
    for (const [key, { order }] of records) if (order) this.obey(key, order)
    if (!complete) return
    for (const [target, order] of this.obeyed) {
      const stored = target === everyKey ? all : records.get(target)?.order
      if (stored === undefined || stored.at < order.at) this.restore(target, order)
    }
  }

  private obey(target: Target, order: Order): void {
    const { breaker, board, obeyed } = this
    const latest = Math.max(obeyed.get(target)?.at ?? 0, obeyed.get(everyKey)?.at ?? 0)
    if (this.overrules(target) || order.at <= latest) return
    this.supersede(target)
    obeyed.set(target, order)
    if (target !== everyKey) breaker.enterKey(target, order.mode, "Shared", board.link)
    // A reset from before this breaker existed has nothing to undo, and must not override its `initialState`.
    else if (order.mode !== "Closed" || order.at >= (this.startedInRedis ?? 0)) {
      breaker.enter(order.mode, "Shared", board.link)
      for (const [key, { mode }] of this.unconfirmed) breaker.enterKey(key as string, mode, "Shared", board.link)
    }
  }

  private supersede(target: Target): void {
    if (target === everyKey) this.obeyed.clear()
    else this.obeyed.delete(target)
    this.onObeyed(target)
  }

  private send(target: Target, order: Unconfirmed, at: number | undefined): void {
    const { mode } = order
    const confirm = (answer: Answer): void => {
      if (this.unconfirmed.get(target) !== order) return
      this.unconfirmed.delete(target)
      if (answer.result === "done") this.obeyed.set(target, { mode, at: answer.at as number })
      if (answer.result !== "stale") return
      // A later order stands. Forgetting what was obeyed has this replica obey all of it anew.
      this.obeyed.clear()
      this.board.rereadAll()
    }
    const stopSending = (): void => {
      order.sending = false
    }
    order.sending = true
    this.board.post(target, { op: "order", mode, at }, stopSending, confirm)
  }

  private restore(target: Target, order: Order): void {
    if (this.restoring.has(order)) return
    this.restoring.add(order)
    this.board.post(target, { op: "order", ...order }, (answer) => {
      this.restoring.delete(order)
      if (answer === undefined) this.board.rereadAll()
      else if (answer.result === "full") this.obeyed.delete(target)
    })
  }
}
