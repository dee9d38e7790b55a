// What a Java exception's name stands for among the failures of a JavaScript program.
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../../src/extend/Adapter.ts"
import { fieldAt, fieldOf } from "../internals.ts"

/** What one failure shows of itself and of its causes. */
export interface Traits {
  /** Tags, names and codes. */
  readonly names: ReadonlySet<string>
  readonly status: number | undefined
}

/** A failure may be a bare string. */
const namesOf = (error: unknown): ReadonlyArray<unknown> => [
  error,
  fieldOf(error, "stack") === undefined ? undefined : fieldAt(error, "constructor", "name"),
  ...["_tag", "name", "code"].map((field) => fieldOf(error, field))
]

export const namesIn = (failure: unknown): Traits["names"] =>
  new Set(chainOf(failure).flatMap(namesOf).filter(Predicate.isString))

export interface ExceptionKind {
  readonly matches: (traits: Traits) => boolean
  /** Whether a dependency's answers can be of this kind. Our own refusals and a caller's mistakes are not. */
  readonly fromDependency: boolean
}

const words = (text: string): ReadonlyArray<string> => text.split(/\s+/)

const named = (list: string, fromDependency = true): ExceptionKind => {
  const wanted = words(list)
  return { matches: ({ names }) => wanted.some((name) => names.has(name)), fromDependency }
}

const statuses = (low: number, high = low): ExceptionKind => ({
  matches: ({ status }) => status !== undefined && status >= low && status <= high,
  fromDependency: true
})

const either = (...kinds: ReadonlyArray<ExceptionKind>): ExceptionKind => ({
  matches: (traits) => kinds.some((kind) => kind.matches(traits)),
  fromDependency: true
})

const connection =
  named(`TransportError SocketError ConnectionError ECONNREFUSED ECONNRESET ECONNABORTED EPIPE ENOTFOUND
  EAI_AGAIN EHOSTUNREACH ENETUNREACH UND_ERR_SOCKET UND_ERR_CONNECT_TIMEOUT`)
const timeout = named(`TimedOut DeadlineExceeded TimeoutError ETIMEDOUT UND_ERR_CONNECT_TIMEOUT UND_ERR_HEADERS_TIMEOUT
  UND_ERR_BODY_TIMEOUT`)
// A Java client's read timeout is an IOException, and our timeout does that job too.
const inputOutput = either(connection, timeout)
const serverError = statuses(500, 599)

export const anything: ExceptionKind = { matches: () => true, fromDependency: true }
export const outage: ExceptionKind = either(inputOutput, serverError)

const statusClasses = {
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  MethodNotAllowed: 405,
  NotAcceptable: 406,
  Conflict: 409,
  Gone: 410,
  UnsupportedMediaType: 415,
  UnprocessableEntity: 422,
  TooManyRequests: 429,
  InternalServerError: 500,
  NotImplemented: 501,
  BadGateway: 502,
  ServiceUnavailable: 503,
  GatewayTimeout: 504
}

const groups: ReadonlyArray<readonly [names: string, kind: ExceptionKind]> = [
  ["Throwable Exception RuntimeException", anything],
  [
    "IOException UncheckedIOException ResourceAccessException WebClientRequestException RetryableException",
    inputOutput
  ],
  [
    `ConnectException SocketException UnknownHostException NoRouteToHostException HttpHostConnectException
     NoHttpResponseException PrematureCloseException ClosedChannelException`,
    connection
  ],
  [
    `TimeoutException SocketTimeoutException HttpTimeoutException HttpConnectTimeoutException ConnectTimeoutException
     ReadTimeoutException InterruptedIOException`,
    timeout
  ],
  ["HttpServerErrorException FeignServerException ServerErrorException", serverError],
  ["HttpClientErrorException FeignClientException ClientErrorException", statuses(400, 499)],
  [
    `HttpStatusCodeException RestClientResponseException WebClientResponseException ResponseStatusException
     HttpStatusException HttpClientResponseException HttpResponseException WebApplicationException`,
    statuses(400, 599)
  ],
  [
    "FeignException RestClientException WebClientException HttpClientException",
    either(inputOutput, statuses(400, 599))
  ],
  ["IllegalArgumentException", named("IllegalArgumentError", false)],
  ["NoSuchElementException", named("NoSuchElementError", false)],
  ["CallNotPermittedException", named("CircuitOpen", false)],
  ["BulkheadFullException", named("BulkheadFull", false)],
  ["RequestNotPermitted", named("RateLimited", false)],
  ...Object.entries(statusClasses).map(([name, status]) => [name, statuses(status)] as const)
]

/** By simple name. */
export const exceptionKinds: ReadonlyMap<string, ExceptionKind> = new Map(
  groups.flatMap(([names, kind]) => words(names).map((name) => [name, kind] as const))
)
