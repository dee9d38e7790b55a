// The names of everything that sharing stores. They carry the format's version, so that replicas that write different
// formats never read each other's values.
import { createHash } from "node:crypto"

const version = "v1"

/** Reversible, and leaves no separator, brace or broken surrogate that could make two names one. */
export const escapeName = (name: string): string =>
  name.replace(/[^\w.@/-]/g, (unit) => `%${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)

export const unescapeName = (escaped: string): string =>
  escaped.replace(/%([0-9a-f]{4})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))

const longestKeptWhole = 200

/** What follows `limitKey` for the calls of one key. */
export const keySuffix = (key: string | undefined): string => {
  if (key === undefined) return ""
  const escaped = escapeName(key)
  return escaped.length <= longestKeptWhole ? `:${escaped}` : `:#${createHash("sha256").update(escaped).digest("hex")}`
}

/** The braces put the limits of one limiter in one cluster slot, where a single script can charge them all. */
export const limitKey = (prefix: string, limiter: string, limit: string): string =>
  `${prefix}${version}:limit:{${escapeName(limiter)}}:${escapeName(limit)}`

export const breakerKey = (prefix: string, breaker: string): string =>
  `${prefix}${version}:{breaker}:${escapeName(breaker)}`

/** For health checks. It is in the cluster slot of `beside`, which is another of these keys. */
export const pingKey = (prefix: string, beside = ""): string =>
  `${prefix}${version}:ping${/\{.*?\}/.exec(beside)?.[0] ?? ""}`
