import type { Call, Driver, Guard, RunningPolicy } from "../extend/contract.ts"
import type { Definition, Instance, Self } from "../extend/Definition.ts"

/** A running pattern. It belongs to one policy, which tunes it, and may also serve policies that share it. */
export class Slot<Running = object> implements Self<unknown> {
  readonly definition: Definition
  readonly policy: RunningPolicy
  readonly instance: Running & Instance
  settings: unknown
  /** Whether it follows the keys of the policies that share it. */
  perKey = false
  /** The instance, if it is a guard, inside whatever Layers have wrapped it in. */
  guard: Guard | undefined
  private readonly wrappers = new Set<(inner: Guard) => Guard>()

  constructor(definition: Definition, policy: RunningPolicy, settings: unknown, adopted?: object) {
    this.definition = definition
    this.policy = policy
    this.settings = settings
    this.instance = (adopted ?? definition.make(this)) as Running & Instance
    this.guard = this.compose()
  }

  get driver(): Driver | undefined {
    return "run" in this.instance || "after" in this.instance ? (this.instance as Driver) : undefined
  }

  isKeyed(call: Call): boolean {
    return this.perKey || call.policy === this.policy
  }

  /** Wraps or replaces a guard while it is in use, for every policy that has it. Returns the way to undo it. */
  decorate(wrap: (inner: Guard) => Guard): () => void {
    const wrapper = (inner: Guard): Guard => wrap(inner)
    this.wrappers.add(wrapper)
    this.guard = this.compose()
    return () => {
      this.wrappers.delete(wrapper)
      this.guard = this.compose()
    }
  }

  private compose(): Guard | undefined {
    if (!("enter" in this.instance)) return undefined
    return [...this.wrappers].reduce((inner, wrap) => wrap(inner), this.instance as Guard)
  }
}
