import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { AnyExit, Call } from "../engine/Call.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { Lane } from "./Lane.ts"
import type { Permit } from "./Permit.ts"
import type { Seat } from "./Seat.ts"
import type { Share } from "./Share.ts"

/** A call that has a permit, or a seat that may get one. The permit goes back when its last owner lets go. */
export class Holding {
  private readonly lane: Lane
  private readonly share: Share | undefined
  private readonly call: Call
  private readonly seat: Seat | undefined
  private permit: Permit | undefined
  /** The attempt, and perhaps its scope or an adapter. */
  private owners = 1

  constructor(lane: Lane, share: Share | undefined, call: Call, permit: Permit | undefined, seat?: Seat) {
    this.lane = lane
    this.share = share
    this.call = call
    this.permit = permit
    this.seat = seat
  }

  run(next: Run): AnyEffect {
    const { call } = this
    if (call.options.scope === undefined || call.attemptScope === undefined) {
      return call.after(next(call), (exit) => this.ended(exit))
    }
    const letGo = this.addOwner()
    const finalizer = Effect.uninterruptible(Effect.suspend(() => letGo() ?? Effect.void))
    const attempt = Effect.flatMap(Scope.addFinalizer(call.attemptScope, finalizer), () => next(call))
    return call.after(attempt, (exit) => this.ended(exit))
  }

  private ended(exit: AnyExit): AnyEffect | undefined {
    const { call, seat } = this
    seat?.vacate()
    this.permit ??= seat?.permit
    const resized = this.permit && this.lane.observe(this.permit, call, exit, (seat ?? this.permit).since)
    if (this.permit && call.options.takePermit?.(call, this.addOwner()) === false) this.owners--
    const rest = resized ? Effect.flatMap(resized, () => this.letGo() ?? Effect.void) : this.letGo()
    return rest && Effect.flatMap(rest, () => exit)
  }

  private addOwner(): () => Effect.Effect<void> | undefined {
    this.owners++
    return () => this.letGo()
  }

  private letGo(): Effect.Effect<void> | undefined {
    if (--this.owners > 0) return undefined
    const rest = this.permit && this.lane.release(this.permit, this.call)
    this.lane.leave(this.share)
    return rest
  }
}
