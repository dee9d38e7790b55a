import { fieldOf, hasMethod } from "./fields.ts"
import { type Judge, type Outcome, verdictOf } from "./Reading.ts"

/** From code 1 up. None proves that nothing took effect, since a server may pass on the status of a call of its own. */
const statuses: ReadonlyArray<readonly [name: string, outcome: Outcome]> = [
  ["CANCELLED", "transient"],
  ["UNKNOWN", "transient"],
  ["INVALID_ARGUMENT", "success"],
  ["DEADLINE_EXCEEDED", "transient"],
  ["NOT_FOUND", "success"],
  ["ALREADY_EXISTS", "success"],
  ["PERMISSION_DENIED", "success"],
  ["RESOURCE_EXHAUSTED", "overloaded"],
  ["FAILED_PRECONDITION", "success"],
  ["ABORTED", "success"],
  ["OUT_OF_RANGE", "success"],
  ["UNIMPLEMENTED", "fatal"],
  ["INTERNAL", "transient"],
  ["UNAVAILABLE", "transient"],
  ["DATA_LOSS", "fatal"],
  ["UNAUTHENTICATED", "success"]
]

/** A small `code` alone could be anything. A gRPC status comes with its trailers, whose class has a `get`. */
export const judgeGrpcError: Judge = ({ error, code }) => {
  if (typeof code !== "number" || !hasMethod(fieldOf(error, "metadata"), "get")) return undefined
  // A client reports its own limit on a message's size as RESOURCE_EXHAUSTED, which no wait will cure.
  const details = fieldOf(error, "details")
  if (typeof details === "string" && /^(Received|Sent) message larger than max/.test(details)) {
    return verdictOf("ignored", "a gRPC message that is too large")
  }
  const status = statuses[code - 1]
  return status && verdictOf(status[1], `gRPC ${status[0]}`)
}
