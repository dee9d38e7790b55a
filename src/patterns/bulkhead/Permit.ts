import { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import { type Call, firstError, type Permit as GuardPermit, type Result } from "../../extend/Pattern.ts"
import type { AdaptiveLimit } from "./adaptive/AdaptiveLimit.ts"
import type { Sample } from "./adaptive/Cohort.ts"
import type { Flight } from "./adaptive/Flights.ts"
import type { TenantState } from "./TenantState.ts"

/** The bulkhead of one key, as its permits know it. What these return is to be run, uninterruptibly. */
export interface Issuer {
  observe(permit: Permit, result: Result): unknown
  release(permit: Permit): unknown
}

/** A call that waits for a permit, and would also take that of the call which it is nested in. */
interface Borrower {
  readonly waiting: boolean
  borrow(lender: Lender): void
}

/**
 * The right to run. The holder lends it to one nested call at a time when there is no other, or calls that each wait
 * for a nested call could hold every permit between them, for ever.
 */
export abstract class Lender implements GuardPermit {
  abstract readonly issuer: Issuer
  isLent = false
  private ended = false
  private borrowers: Array<Borrower> | undefined = undefined

  protected abstract giveBack(): unknown

  addBorrower(borrower: Borrower): void {
    this.borrowers = [...(this.borrowers?.filter(({ waiting }) => waiting) ?? []), borrower]
  }

  leave(): unknown {
    this.ended = true
    return this.isLent ? undefined : this.giveBack()
  }

  takeBack(): unknown {
    this.isLent = false
    if (this.ended) return this.giveBack()
    return this.borrowers?.find(({ waiting }) => waiting)?.borrow(this)
  }
}

export class Loan extends Lender {
  readonly issuer: Issuer
  private readonly lender: Lender

  constructor(lender: Lender) {
    super()
    this.issuer = lender.issuer
    this.lender = lender
    lender.isLent = true
  }

  protected giveBack(): unknown {
    return this.lender.takeBack()
  }
}

/** One of the Semaphore's permits. */
export class Permit extends Lender implements Flight {
  readonly issuer: Issuer
  readonly call: Call
  readonly tenant: TenantState | undefined
  /** A fixed limit with no tenants and no queue needs none of the rest, and reads no clock. */
  since = Number.NaN
  charged = 0
  limit: AdaptiveLimit | undefined = undefined
  sampled = true
  concurrency = 0
  cohort: Flight["cohort"] = undefined
  place: Flight["place"] = undefined

  constructor(issuer: Issuer, call: Call, tenant: TenantState | undefined) {
    super()
    this.issuer = issuer
    this.call = call
    this.tenant = tenant
  }

  observe(result: Result): unknown {
    return this.issuer.observe(this, result)
  }

  protected giveBack(): unknown {
    return this.issuer.release(this)
  }
}

/** What an attempt tells the adaptive limit. A caller who leaves says nothing, unless the answer was overdue. */
export const sampleOf = (result: Result, overdue: boolean | undefined): Sample => {
  const { outcome, started, abandoned, call } = result
  // A refusal slows the sending of everyone's backlog, and a tenant's may be for its own quota.
  if (outcome === "overloaded" && call.tenant !== undefined) return "other"
  if (outcome === "success" || outcome === "overloaded") return started ? outcome : "other"
  const error = firstError(result.exit)
  const timedOut = abandoned
    ? !call.superseded && (overdue ?? error instanceof DeadlineExceeded)
    : error instanceof TimedOut
  return started && timedOut ? "timeout" : "other"
}
