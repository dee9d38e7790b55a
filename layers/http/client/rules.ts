// The rules of a request under a policy, whichever client sends it. This file loads nothing of `effect/http`.
import * as Adapter from "../../../src/extend/Adapter.ts"
import * as Outcome from "../../../src/Outcome.ts"
import * as WireHeaders from "../WireHeaders.ts"

/** RFC 9110, sections 9.2.1 and 9.2.2, and QUERY. An unknown method is taken to be neither. */
export const safeMethods: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "QUERY"])
const idempotentMethods: ReadonlySet<string> = new Set([...safeMethods, "PUT", "DELETE"])

/** The method is in upper case, and the headers' names are in lower case. */
export interface RequestHead {
  readonly method: string
  readonly headers: WireHeaders.HeaderRecord
}

/** A blank key protects nothing. */
const hasKey = ({ headers }: RequestHead): boolean => Boolean(headers[WireHeaders.idempotencyKey]?.trim())

/** Whether the server could apply this request twice if it got it twice. */
export const needsKey = (request: RequestHead): boolean => !idempotentMethods.has(request.method) && !hasKey(request)

/** `stated` is the caller's word for this call or this client. An undefined result leaves it to the policy. */
export const isIdempotent = (request: RequestHead, stated: boolean | undefined): boolean | undefined =>
  stated ?? (hasKey(request) ? true : needsKey(request) ? false : undefined)

/**
 * Whether two copies may be under way at once. The second copy of a write is refused sooner than the first is done,
 * with a 409, 404 or 412, and would win. The loser of two upgrades could leave a connection that nobody owns.
 */
export const mayRace = (request: RequestHead, stated: boolean | undefined): boolean =>
  request.headers.upgrade === undefined && (safeMethods.has(request.method) || (stated === true && needsKey(request)))

/** A body that can be sent any number of times. */
export const isInMemory = (body: unknown): boolean =>
  typeof body === "string" ||
  body === null ||
  body === undefined ||
  ArrayBuffer.isView(body) ||
  body instanceof ArrayBuffer ||
  body instanceof Blob ||
  body instanceof URLSearchParams ||
  body instanceof FormData

/** Whether the peer has spent retries of its own. A 404 or a 409 may carry the header too, but there it tells of none. */
export const peerHasRetried = (status: number, headers: WireHeaders.HeaderRecord): boolean =>
  WireHeaders.forbidsRetry(headers) && Outcome.ofStatus(status) !== "success"

/** Tells the policies and the server further out that the peer has retried, even if this policy has no retry. */
export const reportPeerRetries = (call: Adapter.Attempt, response: unknown): void => {
  const { policy, attempts, context } = call
  const report = { policy: policy.name, reason: "AlreadyRetried", attempts, earlier: [], spent: true } as const
  Adapter.shareReport(report, response, context)
}

/** The time that is left for an answer to travel back, in milliseconds. */
export const defaultMargin = 50

/** The value of the timeout header, for a caller that has `left` milliseconds. */
export const timeBudget = (left: number, margin: number): string | undefined =>
  Number.isFinite(left) ? WireHeaders.formatTimeout(left - Math.min(margin, left / 2)) : undefined

/** Each service further on keeps a margin too, so an answer that time has run out can come this many margins early. */
const hops = 4

/**
 * For a peer's answer that time ran out: whether that is only because the caller had less than the attempt's timeout,
 * as `budget` told the peer. That is our own interruption come early, and counts only if an interruption would.
 */
export const outranBudget = (attempt: Adapter.Attempt, budget: number | undefined, margin: number): boolean => {
  // The header was rounded down to a whole millisecond.
  if (budget === undefined || budget + margin + Adapter.timerSlack + 1 >= attempt.timeout) return false
  const early = Math.min(hops * margin, 0.75 * budget) + Adapter.timerSlack
  return attempt.now() - attempt.startedAt >= budget - early && !attempt.showsHang()
}
