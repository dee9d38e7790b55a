// The arguments of `fetch`, checked and fixed when it is called, since they may be sent later and more than once.
import { constVoid } from "effect/Function"
import { isInMemory } from "../../http/client/rules.ts"

export interface FetchRequest {
  readonly method: string
  readonly url: string
  readonly headers: Headers | undefined
  readonly redirect: RequestRedirect
  readonly signal: AbortSignal | null | undefined
  /** Whether the body can be sent only once. */
  readonly oneShot: boolean
  /** The first argument for one attempt, which a balancer may send elsewhere. */
  input(url: string): string | Request
  readonly init: RequestInit
}

const copyOf = (body: BodyInit | null): BodyInit | null => {
  if (body instanceof ArrayBuffer) return body.slice(0)
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()
  if (body instanceof URLSearchParams) return new URLSearchParams(body)
  if (!(body instanceof FormData)) return body
  const form = new FormData()
  for (const [name, value] of body) form.append(name, value)
  return form
}

/** Every body of a `Request` reads as a stream. The Fetch standard refuses `no-cors` for those that were made from one. */
const hasStreamedBody = (request: Request): boolean => {
  const copy = request.clone()
  try {
    new Request(copy, { method: "POST", mode: "no-cors", signal: null })
    return false
  } catch {
    copy.body?.cancel().catch(constVoid)
    return true
  }
}

const usualOptions: ReadonlySet<string> = new Set(["method", "headers", "body", "signal"])
const methodsWithBody: ReadonlySet<string> = new Set(["POST", "PUT", "PATCH", "DELETE"])

type Target = Pick<Request, "method" | "url" | "redirect">

/** The usual call is plainly valid, but for its headers. A `Request` to prove that would cost a tenth of the call. */
const readUsual = (input: string | URL, given: RequestInit): Target | undefined => {
  const { method = "GET", body = null, redirect = "follow" } = given
  const fits = methodsWithBody.has(method) ? isInMemory(body) : method === "GET" && body === null
  const url =
    fits && redirect === "follow" && Object.keys(given).every((name) => usualOptions.has(name))
      ? URL.parse(input)
      : null
  return url && !url.username && !url.password ? { method, url: url.href, redirect } : undefined
}

/** Throws the `TypeError` that `fetch` would, so that a caller's mistake never counts against the dependency. */
export const readRequest = (input: string | URL | Request, given: RequestInit): FetchRequest => {
  const base = input instanceof Request ? input : undefined
  const { body = null, method = base?.method, headers = base?.headers, redirect = base?.redirect } = given
  const inMemory = isInMemory(body)
  const checked =
    (base ? undefined : readUsual(input as string | URL, given)) ??
    new Request(base?.url ?? input, {
      ...given,
      method,
      redirect,
      signal: null,
      // An empty body is checked as any other is, and is not encoded in vain.
      body: body !== null && inMemory ? "" : body
    } as RequestInit)
  const usesBase = base !== undefined && body === null && base.body !== null
  const oneShot = usesBase ? hasStreamedBody(base) : !inMemory
  return {
    method: checked.method.toUpperCase(),
    url: checked.url,
    headers: headers === undefined ? undefined : new Headers(headers),
    redirect: checked.redirect,
    signal: given.signal === undefined ? base?.signal : given.signal,
    oneShot,
    input: (url) => {
      const request = usesBase && !oneShot ? base.clone() : base
      return request === undefined ? url : url === request.url ? request : new Request(url, request)
    },
    init: body === null ? { ...given } : { ...given, body: copyOf(body) }
  }
}
