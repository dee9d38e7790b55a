// The IETF RateLimit headers, in both forms: the current draft's `RateLimit` and `RateLimit-Policy` lists, and the
// three fields of the earlier drafts, which most clients read, Effect's among them.
import * as Duration from "effect/Duration"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { Quota } from "../../../src/RateLimiter.ts"

type Response = HttpServerResponse.HttpServerResponse

/** The parts that change only with a limit's settings. */
interface Described {
  readonly limit: number
  readonly perMillis: number
  readonly name: string
  readonly size: string
  readonly policy: string
}

const describe = ({ name: given, limit }: Quota, perMillis: number): Described => {
  // A structured field's string holds only printable ASCII, and its window only whole seconds.
  const name = `"${encodeURIComponent(given)}"`
  const size = String(Math.floor(limit))
  const policy = `${name};q=${size}${perMillis % 1000 === 0 ? `;w=${perMillis / 1000}` : ""}`
  return { limit, perMillis, name, size, policy }
}

const append = (list: string | undefined, item: string): string => (list === undefined ? item : `${list}, ${item}`)

/** Writes the headers for one limiter. */
export class QuotaHeaders {
  private readonly described = new Map<string, Described>()

  /** Adds to what other limits on the request have said. The single fields describe whichever has least left. */
  addTo(response: Response, quotas: ReadonlyArray<Quota>): Response {
    let result = response
    for (const quota of quotas) {
      const { name, size, policy } = this.descriptionOf(quota)
      const resetsIn = String(Math.ceil(Duration.toMillis(quota.resetsIn) / 1000))
      result = HttpServerResponse.setHeader(
        result,
        "ratelimit-policy",
        append(result.headers["ratelimit-policy"], policy)
      )
      // That made a copy of the headers, which nobody else has yet. `setHeaders` would make two more.
      const headers = result.headers as Record<string, string>
      headers.ratelimit = append(headers.ratelimit, `${name};r=${quota.remaining};t=${resetsIn}`)
      if (quota.remaining >= Number(headers["ratelimit-remaining"])) continue
      headers["ratelimit-limit"] = size
      headers["ratelimit-remaining"] = String(quota.remaining)
      headers["ratelimit-reset"] = resetsIn
    }
    return result
  }

  private descriptionOf(quota: Quota): Described {
    const perMillis = Duration.toMillis(quota.per)
    const known = this.described.get(quota.name)
    if (known?.limit === quota.limit && known.perMillis === perMillis) return known
    const described = describe(quota, perMillis)
    this.described.set(quota.name, described)
    return described
  }
}
