// Server-wide middleware runs before routing, and Effect's router does not list its routes. So they are noted as they
// are added, and a second router with the same routes finds the options of the route that a request is for.
import * as Effect from "effect/Effect"
import * as FindMyWay from "effect/http/FindMyWay"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { Priority } from "../../../src/Priority.ts"

const methods = ["*", "GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"] as const

export type RouteName = `${(typeof methods)[number]} /${string}`

export interface RouteRule {
  readonly deadline?: number | undefined
  readonly guard?: false | undefined
  readonly maxBodySize?: number | undefined
  readonly priority?: Priority | undefined
}

interface Route {
  readonly method: string
  readonly path: string
}

const noExceptions: RouteRule = {}

export const isRouteName = (name: string): boolean => methods.some((method) => name.startsWith(`${method} /`))

/** Every name that covers a route, the closest first: its own path, then `/*` under each shorter part of it. */
const namesOf = ({ method, path }: Route): Array<string> => {
  const segments = path.split("/")
  const wildcards = segments.map((_, index) => `${segments.slice(0, segments.length - index).join("/")}/*`)
  return [path, ...wildcards, "/*"].flatMap((path) => [`${method} ${path}`, `* ${path}`])
}

export class RouteRules {
  private readonly rules: ReadonlyMap<string, RouteRule>
  private readonly config: Partial<FindMyWay.RouterConfig>
  private readonly routes: Array<Route> = []
  private finder: FindMyWay.Router<RouteRule> | undefined = undefined

  constructor(rules: Readonly<Record<string, RouteRule>>, config: Partial<FindMyWay.RouterConfig>) {
    this.rules = new Map(Object.entries(rules))
    this.config = config
  }

  /** The same router, noting each route that is added to it. */
  recording(router: HttpRouter.HttpRouter, prefix = ""): HttpRouter.HttpRouter {
    const note = (routes: ReadonlyArray<Route>): Effect.Effect<void> =>
      Effect.sync(() => {
        for (const { method, path } of routes) {
          this.routes.push({ method, path: prefix === "" ? path : HttpRouter.prefixPath(path, prefix) })
        }
        this.finder = undefined
      })
    return {
      ...router,
      prefixed: (inner) => this.recording(router.prefixed(inner), HttpRouter.prefixPath(inner, prefix)),
      add: (method, path, ...rest) => Effect.andThen(router.add(method, path, ...rest), note([{ method, path }])),
      addAll: (routes) => Effect.andThen(router.addAll(routes), note(routes))
    }
  }

  /** The names that cover no route so far. */
  unused(): Array<string> {
    const used = new Set(this.routes.flatMap(namesOf))
    return [...this.rules.keys()].filter((name) => !used.has(name))
  }

  find({ method, url }: HttpServerRequest): RouteRule {
    if (this.rules.size === 0) return noExceptions
    this.finder ??= this.makeFinder()
    const found = this.finder.find(method, url) ?? (method === "HEAD" ? this.finder.find("GET", url) : undefined)
    return found?.handler ?? noExceptions
  }

  private makeFinder(): FindMyWay.Router<RouteRule> {
    const finder = FindMyWay.make<RouteRule>(this.config)
    const add = (route: Route, method: string, path: string): void => {
      const rules = namesOf(route).map((name) => this.rules.get(name))
      const rule = rules.find((rule) => rule !== undefined) ?? noExceptions
      if (method === "*") finder.all(path as FindMyWay.PathInput, rule)
      else finder.on(method, path as FindMyWay.PathInput, rule)
    }
    for (const route of this.routes) add(route, route.method, route.path)
    // As in Effect's router, `/files/*` also serves `/files`.
    for (const route of this.routes.filter(({ path }) => path.endsWith("/*"))) {
      for (const method of route.method === "*" ? methods.slice(1) : [route.method]) {
        try {
          add(route, method, route.path.slice(0, -2) || "/")
        } catch {
          // That path has a route of its own.
        }
      }
    }
    return finder
  }
}
