import type { Call, Host } from "./Call.ts"
import { type AnyEffect, type Run, Slot } from "./Stage.ts"

/** A stage with state. It belongs to one host, which tunes it, and may also serve policies that share it. */
export abstract class Pattern {
  readonly slot: Slot = new Slot((call, next) => this.run(call, next))
  readonly owner: Host
  /** Whether it follows the keys of the policies that share it. */
  perKey = false

  constructor(owner: Host) {
    this.owner = owner
  }

  keyOf(call: Call): string | undefined {
    return this.perKey || call.host === this.owner ? call.options.key : undefined
  }

  protected abstract run(call: Call, next: Run): AnyEffect
}
