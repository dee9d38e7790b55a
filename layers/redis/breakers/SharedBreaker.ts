import * as Effect from "effect/Effect"
import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import type { Link } from "../link/Link.ts"
import { Board, everyKey } from "./Board.ts"
import { Leases } from "./Leases.ts"
import { Orders } from "./Orders.ts"
import { Probes } from "./Probes.ts"
import { Verdicts } from "./Verdicts.ts"

/** Joins a breaker to its namesakes in other processes. The breaker keeps its state machine, the only one there is. */
export class SharedBreaker {
  readonly pattern: Breaker
  readonly board: Board
  private readonly orders: Orders
  private readonly verdicts: Verdicts
  private readonly leases: Leases
  private readonly probes: Probes
  private readonly undo: ReadonlyArray<() => void>

  constructor(link: Link, breaker: Breaker, replica: string) {
    this.pattern = breaker
    this.board = new Board(link, breaker.owner.name, (news) => {
      this.orders.hear(news)
      this.verdicts.hear(news, (key) => this.orders.overrules(key))
    })
    this.verdicts = new Verdicts(breaker, this.board, replica)
    this.orders = new Orders(breaker, this.board, (target) => this.verdicts.forget(target))
    this.leases = new Leases(breaker, this.board, this.verdicts, replica)
    this.probes = new Probes(breaker, link, this.verdicts, this.leases)
    breaker.onOrder = (mode, key) => this.orders.give(key ?? everyKey, mode)
    this.undo = [
      breaker.slot.decorate((inner) => (call, next) => this.probes.run(call, next, inner)),
      breaker.owner.events.listen((event) => event._tag === "Transition" && this.verdicts.onTransition(event))
    ]
  }

  /** Learns what has changed. It ends within the link's timeout, whatever Redis does. */
  readonly read: Effect.Effect<void> = Effect.callback((resume) =>
    this.board.post(undefined, { op: "read" }, () => resume(Effect.void))
  )

  /** What has to be done now and then, with or without Redis. */
  tick(): void {
    this.probes.release()
    if (!this.board.link.up) return
    this.orders.catchUp()
    this.verdicts.catchUp()
    this.leases.catchUp()
  }

  close(): void {
    this.pattern.onOrder = undefined
    this.board.close()
    for (const undo of this.undo) undo()
    this.probes.release()
  }
}
