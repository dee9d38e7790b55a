// The IETF RateLimit headers, in both forms: the current draft's `RateLimit` and `RateLimit-Policy` lists, and the
// three fields of the earlier drafts, which most clients read, Effect's among them.
import * as Duration from "effect/Duration"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { Quota } from "../../../src/RateLimiter.ts"

const seconds = (duration: Duration.Duration): number => Math.ceil(Duration.toSeconds(duration))

/** Escaped, since a structured field's string holds only printable ASCII. */
const label = ({ name }: Quota): string => `"${encodeURIComponent(name)}"`

/** The header counts whole requests in whole seconds. */
const policyOf = (quota: Quota): string => {
  const per = Duration.toSeconds(quota.per)
  return `${label(quota)};q=${Math.floor(quota.limit)}${Number.isInteger(per) ? `;w=${per}` : ""}`
}

const stateOf = (quota: Quota): string => `${label(quota)};r=${quota.remaining};t=${seconds(quota.resetsIn)}`

/** Adds to what other limits on the request have said. The single fields describe whichever has least left. */
export const withQuotas = (
  response: HttpServerResponse.HttpServerResponse,
  quotas: ReadonlyArray<Quota>
): HttpServerResponse.HttpServerResponse => {
  const list = (name: string, describe: (quota: Quota) => string): string =>
    [response.headers[name] ?? [], quotas.map(describe)].flat().join(", ")
  const headers: Record<string, string> = {
    "ratelimit-policy": list("ratelimit-policy", policyOf),
    ratelimit: list("ratelimit", stateOf)
  }
  let least = Number(response.headers["ratelimit-remaining"] ?? Number.POSITIVE_INFINITY)
  for (const { limit, remaining, resetsIn } of quotas) {
    if (remaining >= least) continue
    least = remaining
    headers["ratelimit-limit"] = String(Math.floor(limit))
    headers["ratelimit-remaining"] = String(remaining)
    headers["ratelimit-reset"] = String(seconds(resetsIn))
  }
  return HttpServerResponse.setHeaders(response, headers)
}
