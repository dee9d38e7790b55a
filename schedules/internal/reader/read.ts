// The one reader of results. It goes by shape, so that it imports no client and suits those that it has never seen.
import * as Predicate from "effect/Predicate"
import { chainOf } from "./chain.ts"
import { type Clues, cluesOf } from "./clues.ts"
import { annotatedStatusOf, judgeEffectError } from "./effectErrors.ts"
import { judgeGrpcError } from "./grpc.ts"
import { shouldRetry, waitInField, waitInHeaders } from "./hints.ts"
import { judgeHttpError, judgeResponse } from "./http.ts"
import type { Judge, Reading, Verdict } from "./Reading.ts"
import { judgeRedisReply } from "./redis.ts"
import { type ResponseHead, responseInError, responseInValue } from "./responses.ts"
import { judgeSqliteError, judgeSqlState } from "./sql.ts"
import { codeIn, judgeConnectFailure, judgeLastingFailure } from "./transport.ts"

export const plainReading = ({ outcome, source, retryable }: Verdict): Reading => ({
  outcome,
  source,
  status: undefined,
  retryAfter: undefined,
  retryable: retryable ?? true,
  headers: undefined
})

const readingOf = (verdict: Verdict, response: ResponseHead | undefined, now: () => number): Reading => {
  const headers = response?.headers
  return {
    outcome: verdict.outcome,
    source: verdict.source,
    status: response?.status,
    retryAfter: headers && waitInHeaders(headers, now),
    retryable: verdict.retryable ?? (headers === undefined || shouldRetry(headers) !== false),
    headers
  }
}

const ordinarySuccess: Reading = Object.freeze(plainReading({ outcome: "success", source: undefined }))
const primitiveError: Reading = Object.freeze(plainReading({ outcome: "transient", source: undefined }))

/** Looks at headers only on demand. That is most of the cost of a reading, and only a poll asks a success for a wait. */
class GoodResponse implements Reading {
  readonly outcome = "success"
  readonly retryable = true
  readonly status: number
  readonly headers: Reading["headers"]
  private readonly now: () => number

  constructor({ status, headers }: ResponseHead, now: () => number) {
    this.status = status
    this.headers = headers
    this.now = now
  }

  get source(): string {
    return `status ${this.status}`
  }

  get retryAfter(): number | undefined {
    return this.headers && waitInHeaders(this.headers, this.now)
  }
}

/** Every successful call pays for this, so it reads one property, and not through `fieldOf`. */
const hasHeaders = (value: unknown): boolean => {
  try {
    return typeof value === "object" && value !== null && (value as { headers?: unknown }).headers !== undefined
  } catch {
    return false
  }
}

export const readValue = (value: unknown, now: () => number): Reading => {
  const response = hasHeaders(value) ? responseInValue(value) : undefined
  if (response === undefined) return ordinarySuccess
  return response.status < 400 ? new GoodResponse(response, now) : readingOf(judgeResponse(response), response, now)
}

/** The first answer that `read` gives for an error of the chain. */
const firstIn = <A>(
  chain: ReadonlyArray<Clues>,
  read: (clues: Clues, chain: ReadonlyArray<Clues>) => A | undefined
): A | undefined => {
  for (const clues of chain) {
    const found = read(clues, chain)
    if (found !== undefined) return found
  }
  return undefined
}

const judgeKnown: Judge = (clues, chain) =>
  judgeEffectError(clues, chain) ??
  judgeLastingFailure(clues, chain) ??
  judgeHttpError(clues, chain) ??
  judgeGrpcError(clues, chain) ??
  judgeSqlState(clues, chain) ??
  judgeSqliteError(clues, chain) ??
  judgeRedisReply(clues, chain) ??
  judgeConnectFailure(clues, chain)

/** For a chain in which no error is of a kind that is known. */
const judgeUnknown = (chain: ReadonlyArray<Clues>): Verdict =>
  firstIn(chain, ({ isRetryable }) => isRetryable) === false
    ? { outcome: "fatal", source: "isRetryable false", retryable: false }
    : { outcome: "transient", source: firstIn(chain, codeIn) }

/** The outermost error that is of a known kind decides. `judgeFirst` adds kinds that this folder cannot import. */
export const readError = (error: unknown, now: () => number, judgeFirst?: Judge): Reading => {
  if (!Predicate.isObjectKeyword(error)) return primitiveError
  const chain = chainOf(error).map(cluesOf)
  let verdict = firstIn(chain, (clues) => judgeFirst?.(clues, chain) ?? judgeKnown(clues, chain))
  let response = firstIn(chain, responseInError)
  // An annotation may say only how this program answers its own callers, so what the dependency said comes first.
  const annotated = verdict ? undefined : firstIn(chain, annotatedStatusOf)
  if (annotated !== undefined) {
    response = { status: annotated, headers: response?.headers }
    verdict = judgeResponse(response)
  }
  const reading = readingOf(verdict ?? judgeUnknown(chain), response, now)
  const retryAfter = reading.retryAfter ?? firstIn(chain, waitInField)
  return retryAfter === reading.retryAfter ? reading : { ...reading, retryAfter }
}
