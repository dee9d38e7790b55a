import * as Effect from "effect/Effect"
import type { BulkheadFull } from "../../Errors.ts"
import { type Call, type Refusal, type Result, Waiter } from "../../extend/Pattern.ts"
import type { BulkheadState } from "./BulkheadState.ts"
import type { BulkheadSettings } from "./options.ts"
import { type Lender, Loan, Permit } from "./Permit.ts"
import type { Queued, TenantState } from "./TenantState.ts"

export interface BulkheadCounts {
  refused: number
  /** Calls that have left the queue, and their total time in it. */
  waited: number
  waitedMillis: number
}

interface Owner {
  readonly settings: BulkheadSettings
  readonly counts: BulkheadCounts
  refuse(call: Call, tenant: TenantState | undefined, reason: BulkheadFull["reason"]): Refusal
}

/** A call in a bulkhead's queue. */
export class BulkheadWaiter extends Waiter implements Queued {
  /** Set once it has one, which it must give back even if it never runs. */
  permit: Lender | undefined = undefined
  private readonly owner: Owner
  private readonly state: BulkheadState
  private readonly tenant: TenantState
  private readonly leaveQueue: () => void

  constructor(owner: Owner, state: BulkheadState, tenant: TenantState, call: Call) {
    super(call, owner.settings.maxWait)
    this.owner = owner
    this.state = state
    this.tenant = tenant
    this.leaveQueue = state.fairQueueOrNew().waiting.join(this, tenant, call.rank)
  }

  admit(): void {
    this.resume(Effect.undefined)
    this.tenant.inFlight++
    this.permit = this.state.grant(this.call, this.tenant)
  }

  borrow(lender: Lender): void {
    this.resume(Effect.undefined)
    this.permit = new Loan(lender)
  }

  refuse(reason: BulkheadFull["reason"]): void {
    this.resume(Effect.succeed(this.owner.refuse(this.call, this.tenant, reason)))
  }

  observe(result: Result): unknown {
    return this.permit instanceof Permit ? this.permit.observe(result) : undefined
  }

  override leave(): unknown {
    super.leave()
    if (this.permit === undefined && !this.tenant.atCap) this.state.adaptive?.lost()
    if (!(this.permit instanceof Permit)) this.state.leave(this.tenant)
    return this.permit?.leave()
  }

  protected dequeue(): void {
    const { counts } = this.owner
    this.leaveQueue()
    this.state.dequeued(this.call)
    counts.waited++
    counts.waitedMillis += this.call.now() - this.since
  }

  protected expired(atDeadline: boolean): Refusal {
    const { call } = this
    return atDeadline && call.policy.timed ? call.refuseLate() : this.owner.refuse(call, this.tenant, "WaitedTooLong")
  }
}
