// The IETF RateLimit headers, in both forms: the current draft's `RateLimit` and `RateLimit-Policy` lists, and the
// three fields of the earlier drafts, which most clients read, Effect's among them.
import * as Duration from "effect/Duration"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { Quota } from "../../../src/RateLimiter.ts"

const append = (list: string | undefined, item: string): string => (list === undefined ? item : `${list}, ${item}`)

/** Adds to what other limits on the request have said. The single fields describe whichever has least left. */
export const withQuotas = (
  response: HttpServerResponse.HttpServerResponse,
  quotas: ReadonlyArray<Quota>
): HttpServerResponse.HttpServerResponse => {
  let { ratelimit: states, "ratelimit-policy": policies, "ratelimit-remaining": least } = response.headers
  let limit: string | undefined
  let reset: string | undefined
  for (const quota of quotas) {
    // A structured field's string holds only printable ASCII, and its window only whole seconds.
    const name = `"${encodeURIComponent(quota.name)}"`
    const per = Duration.toMillis(quota.per) / 1000
    const size = String(Math.floor(quota.limit))
    const resetsIn = String(Math.ceil(Duration.toMillis(quota.resetsIn) / 1000))
    policies = append(policies, `${name};q=${size}${Number.isInteger(per) ? `;w=${per}` : ""}`)
    states = append(states, `${name};r=${quota.remaining};t=${resetsIn}`)
    if (least !== undefined && quota.remaining >= Number(least)) continue
    least = String(quota.remaining)
    limit = size
    reset = resetsIn
  }
  return HttpServerResponse.setHeaders(response, {
    "ratelimit-policy": policies,
    ratelimit: states,
    "ratelimit-limit": limit,
    "ratelimit-remaining": least,
    "ratelimit-reset": reset
  })
}
