import * as Effect from "effect/Effect"
import { badArgument } from "../../extend/Options.ts"
import type { Call, Drive, Driver, Next, Permit } from "../../extend/Pattern.ts"
import { isTransactionKey } from "../../internal/caller.ts"
import { RunWaiter, SharedRun } from "./SharedRun.ts"

/** Such a call sees writes that others must not, over a connection that ends with its caller. */
const isInTransaction = ({ context }: Call): boolean => [...context.mapUnsafe.keys()].some(isTransactionKey)

/** Lets overlapping calls with one `coalesce` key share one run of everything further in. */
export class Coalescer implements Driver {
  private readonly runs = new Map<string, SharedRun>()
  private joined = 0

  run(call: Call, next: Next): Drive | undefined {
    const { coalesce } = call.options
    if (coalesce === undefined) return undefined
    const { name, settings } = call.policy
    if (typeof coalesce !== "string" && !Number.isFinite(coalesce)) {
      return badArgument(name, "coalesce", coalesce, "a string or a number")
    }
    if (!call.idempotent) {
      return badArgument(name, "idempotent", false, "true for a call with `coalesce`, since its own work may never run")
    }
    const key = JSON.stringify([call.tenant, call.key, coalesce])
    const running = this.runs.get(key)
    // A call that the run itself makes would wait for ever. Past the bound, calls only lose the sharing.
    const alone = running
      ? call.enclosingPermit((permit): permit is Permit => permit === running) !== undefined
      : this.runs.size >= settings.maxKeys
    return alone || call.now() >= call.deadline || isInTransaction(call) ? undefined : this.join(key, call, next)
  }

  /** How many calls have shared another's run. */
  snapshot(): number {
    return this.joined
  }

  private join(key: string, call: Call, next: Next): Drive {
    return Effect.uninterruptibleMask((restore) => {
      const running = this.runs.get(key)
      const run = running?.suits(call) ? running : new SharedRun(call, next)
      const waiter = new RunWaiter(call, run)
      if (run === running) this.joined++
      else {
        this.runs.set(key, run)
        run.launch(() => this.forgetRun(key, run))
      }
      return Effect.onExitPrimitive(restore(waiter.ready), () => {
        waiter.leave()
        if (run.waiters.size > 0) return undefined
        this.forgetRun(key, run)
        return run.interrupt()
      })
    })
  }

  /** A newer run may have taken its place. */
  private forgetRun(key: string, run: SharedRun): void {
    if (this.runs.get(key) === run) this.runs.delete(key)
  }
}
