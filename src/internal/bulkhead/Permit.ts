import * as Exit from "effect/Exit"
import { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import type { Flight } from "../adaptive/AdaptiveLimit.ts"
import type { Sample } from "../adaptive/Answers.ts"
import type { AnyExit, Call } from "../engine/Call.ts"
import { firstError } from "../errors.ts"
import type { Share } from "./Share.ts"

/** What a lane remembers of a permit that it has handed out. */
export interface Permit extends Flight {
  readonly share: Share | undefined
  readonly charged: number
}

/** A fixed limit with no tenants and no queue needs to remember nothing, and reads no clock. */
export const plainPermit: Permit = { since: Number.NaN, size: 1, share: undefined, charged: 0, round: undefined }

/** What an attempt tells the adaptive limit. A caller who leaves says nothing, unless the answer was overdue. */
export const sampleOf = (call: Call, exit: AnyExit, overdue: boolean | undefined): Sample => {
  const outcome = call.outcomeOf(exit)
  if (call.overQuota) return "cancelled"
  if (outcome === "success" || outcome === "overloaded") return outcome
  const error = Exit.isFailure(exit) ? firstError(exit) : undefined
  if (call.abandoned) return !call.outrun && (overdue ?? error instanceof DeadlineExceeded) ? "timeout" : "cancelled"
  if (outcome === "ignored") return "cancelled"
  return error instanceof TimedOut ? "timeout" : "error"
}
