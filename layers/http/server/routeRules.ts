// Server-wide middleware runs before routing, so it finds a route's exceptions with a small router of its own.
import * as FindMyWay from "effect/http/FindMyWay"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { Priority } from "../../../src/Priority.ts"

const methods = ["*", "GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"] as const

export type RouteName = `${(typeof methods)[number]} /${string}`

export interface RouteRule {
  readonly deadline?: number
  readonly guard?: false
  readonly priority?: Priority
}

const noExceptions: RouteRule = {}

export const isRouteName = (name: string): boolean => methods.some((method) => name.startsWith(`${method} /`))

export const makeRuleFinder = (
  rules: Readonly<Record<string, RouteRule>>,
  config: Partial<FindMyWay.RouterConfig>
): ((request: HttpServerRequest) => RouteRule) => {
  if (Object.keys(rules).length === 0) return () => noExceptions
  const router = FindMyWay.make<RouteRule>(config)
  for (const [name, rule] of Object.entries(rules)) {
    const [method, path] = name.split(" ") as [string, FindMyWay.PathInput]
    if (method === "*") router.all(path, rule)
    else router.on(method, path, rule)
  }
  return ({ method, url }) =>
    (router.find(method, url) ?? (method === "HEAD" ? router.find("GET", url) : undefined))?.handler ?? noExceptions
}
