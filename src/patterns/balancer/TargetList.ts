import * as MutableHashMap from "effect/MutableHashMap"
import * as Option from "effect/Option"
import { Heap } from "../../internal/collections/Heap.ts"
import { identityOf, labelOf, maxLabelLength } from "./identity.ts"
import { Target } from "./Target.ts"

export type Role = "targets" | "standby"

/** The targets, by where a call looks for them. Each array is in no order. */
export class TargetList {
  primaries: Array<Target> = []
  standbys: Array<Target> = []
  ejected: Array<Target> = []
  /** Ejected targets that no attempt is probing, by when one should. */
  readonly probes: Heap<Target> = new Heap()
  /** The user's `label`. */
  chosenLabel: (value: unknown) => string | undefined = () => undefined
  private readonly byIdentity = MutableHashMap.empty<unknown, Target>()
  /** In the order of their joining. Those that have left stay until their last attempt has ended. */
  private readonly byLabel = new Map<string, Target>()
  private readonly lists: Record<Role, ReadonlyArray<unknown>> = { targets: [], standby: [] }
  private readonly onGone: (label: string) => void
  private joined = 0

  constructor(onGone: (label: string) => void) {
    this.onGone = onGone
  }

  get size(): number {
    return this.active + this.ejected.length
  }

  get active(): number {
    return this.primaries.length + this.standbys.length
  }

  all(): Array<Target> {
    return [...this.byLabel.values()].filter(({ listed }) => listed)
  }

  /** Replaces one list. A target that is given twice counts once, and is a standby only if it is nothing else. */
  update(role: Role, values: ReadonlyArray<unknown>): void {
    this.lists[role] = [...values]
    const before = this.all()
    const listed = new Map<Target, boolean>()
    const { targets, standby } = this.lists
    for (const [index, value] of [...targets, ...standby].entries()) {
      const target = this.findOrAdd(value)
      if (!listed.has(target)) listed.set(target, index >= targets.length)
    }
    this.primaries = []
    this.standbys = []
    this.ejected = []
    for (const [target, isStandby] of listed) {
      if (target.ejected && !target.listed) this.probes.set(target, target.at)
      target.listed = true
      target.standby = isStandby
      this.placeOf(target).push(target)
    }
    for (const target of before.filter((target) => !listed.has(target))) {
      target.listed = false
      this.probes.delete(target)
      this.dropIfGone(target)
    }
  }

  setEjected(target: Target, ejected: boolean): void {
    if (target.ejected === ejected) return
    const place = this.placeOf(target)
    place.splice(place.indexOf(target), 1)
    target.ejected = ejected
    this.placeOf(target).push(target)
  }

  dropIfGone(target: Target): void {
    if (target.listed || target.inFlight > 0 || this.byLabel.get(target.label) !== target) return
    MutableHashMap.remove(this.byIdentity, target.identity)
    this.byLabel.delete(target.label)
    this.onGone(target.label)
  }

  private placeOf({ ejected, standby }: Target): Array<Target> {
    return ejected ? this.ejected : standby ? this.standbys : this.primaries
  }

  private findOrAdd(value: unknown): Target {
    const identity = identityOf(value)
    const found = MutableHashMap.get(this.byIdentity, identity)
    if (Option.isSome(found)) return found.value
    const name = (this.chosenLabel(value) || labelOf(value) || "target").slice(0, maxLabelLength)
    // A label is also the key of the target's breaker and limit, so no two may share one.
    let label = name
    for (let number = this.joined + 1; this.byLabel.has(label); number++) label = `${name}#${number}`
    const target = new Target(value, identity, label, this.joined++)
    MutableHashMap.set(this.byIdentity, identity, target)
    this.byLabel.set(label, target)
    return target
  }
}
