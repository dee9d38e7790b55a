// What a Java exception's name stands for among the failures of a JavaScript program.
import * as Predicate from "effect/Predicate"
import { fieldOf } from "../../../schedules/internal/failures.ts"

/** What one failure shows of itself and of its causes. */
export interface Traits {
  /** Tags, names and codes. */
  readonly names: ReadonlySet<string>
  readonly status: number | undefined
}

const maxCauses = 16

/** HTTP clients report a bad status as a value, where Java's throw. */
export const isFailedResponse = (value: unknown): boolean =>
  Predicate.hasProperty(value, "headers") && Number(fieldOf(value, "status")) >= 400

export const traitsOf = (failure: unknown): Traits => {
  const names = new Set<string>()
  let status: number | undefined
  const chain = [failure]
  for (let index = 0; index < Math.min(chain.length, maxCauses); index++) {
    const link = chain[index]
    const className = link instanceof Error ? link.constructor.name : undefined
    for (const name of [link, className, fieldOf(link, "_tag"), fieldOf(link, "name"), fieldOf(link, "code")]) {
      if (Predicate.isString(name)) names.add(name)
    }
    const candidates = [
      fieldOf(fieldOf(link, "response"), "status"),
      fieldOf(link, "status"),
      fieldOf(link, "statusCode")
    ]
    status ??= candidates.filter(Predicate.isNumber).find((code) => code >= 400 && code < 600)
    chain.push(...[fieldOf(link, "reason"), fieldOf(link, "cause")].filter(Predicate.isObjectKeyword))
  }
  return { names, status }
}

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
    "HttpStatusCodeException RestClientResponseException WebClientResponseException ResponseStatusException",
    statuses(400, 599)
  ],
  ["FeignException RestClientException WebClientException", either(inputOutput, statuses(400, 599))],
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
