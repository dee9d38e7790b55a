import * as HttpClientRequest from "effect/http/HttpClientRequest"

type Request = HttpClientRequest.HttpClientRequest

/** By bytes, since `decodeURIComponent` throws for a password with a bare `%`. */
const percentDecode = (text: string): string =>
  text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))

const under = (request: Request, base: string): Request =>
  HttpClientRequest.updateUrl(
    request,
    (url) => `${base.replace(/\/$/, "")}/${url.replace(/^([a-z][\w+.-]*:\/\/[^/?#]*)?\/?/i, "")}`
  )

/**
 * A balancer's target takes the place of any origin that the request has. The target may end in a path. Its user and
 * password, which `fetch` refuses in a URL, become Basic authorization unless the request has its own.
 */
export const atTarget = (request: Request, target: unknown): Request => {
  if (typeof target !== "string" && !(target instanceof URL)) {
    throw new TypeError('ResilientClient: a balancer\'s targets must be URLs, such as "http://10.0.0.1:8080"')
  }
  const base = String(target)
  const url = base.includes("@") && URL.canParse(base) ? new URL(base) : undefined
  if (!(url?.username || url?.password)) return under(request, base)
  const basic = `Basic ${btoa(percentDecode(`${url.username}:${url.password}`))}`
  url.username = url.password = ""
  return HttpClientRequest.setHeader(under(request, url.href), "authorization", request.headers.authorization ?? basic)
}
