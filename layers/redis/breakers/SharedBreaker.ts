import * as Effect from "effect/Effect"
import type { Transition } from "../../../src/Events.ts"
import type { Slot } from "../../../src/extend/Extension.ts"
import type { Breaker } from "../core.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import { BreakerRecords, everyKey } from "./BreakerRecords.ts"
import { Decisions } from "./Decisions.ts"
import { Overrides } from "./Overrides.ts"
import { ProbeLeases } from "./ProbeLeases.ts"
import { ProbeLimiter } from "./ProbeLimiter.ts"

/** Keeps a breaker in step with those of the same name in other processes. Each still runs its own state machine. */
export class SharedBreaker {
  readonly records: BreakerRecords
  private readonly breaker: Breaker
  private readonly overrides: Overrides
  private readonly decisions: Decisions
  private readonly leases: ProbeLeases
  private readonly probes: ProbeLimiter
  private readonly undo: ReadonlyArray<() => void>

  constructor(store: SharedStore, slot: Slot<Breaker>, replica: string) {
    const { instance: breaker, policy } = slot
    this.breaker = breaker
    this.records = new BreakerRecords(store, policy.name, (changes) => {
      this.overrides.applyChanges(changes)
      this.decisions.applyChanges(changes, (key) => this.overrides.isPending(key))
    })
    this.decisions = new Decisions(breaker, this.records, replica)
    this.overrides = new Overrides(breaker, this.records, (target) => this.decisions.forget(target))
    this.leases = new ProbeLeases(breaker, this.records, this.decisions, replica)
    this.probes = new ProbeLimiter(breaker, store, this.decisions, this.leases)
    breaker.onOrder = (mode, key) => this.overrides.set(key ?? everyKey, mode)
    this.undo = [
      slot.decorate((inner) => this.probes.around(inner)),
      policy.events.listen((event) => event._tag === "Transition" && this.decisions.onTransition(event as Transition))
    ]
  }

  /** Reads and applies what has changed in Redis. It ends within the store's timeout. */
  readonly read: Effect.Effect<void> = Effect.callback((resume) =>
    this.records.submit(undefined, { op: "read" }, () => resume(Effect.void))
  )

  /** Runs at each poll: frees held probe slots and, if Redis is up, sends again whatever it has missed. */
  tick(): void {
    this.probes.release()
    if (!this.records.store.up) return
    this.overrides.sync()
    this.decisions.sync()
    this.leases.sync()
  }

  stop(): void {
    this.breaker.onOrder = undefined
    this.records.close()
    for (const undo of this.undo) undo()
    this.probes.release()
  }
}
