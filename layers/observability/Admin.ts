/** Routes for operators: metrics, the state of every policy, health details, forcing a breaker, and the dashboard. */
import * as Effect from "effect/Effect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { Options as Fields } from "../../src/extend/index.ts"
import { readOptions, text } from "../internal/options.ts"
import { force } from "./admin/force.ts"
import { makeDashboard } from "./dashboard/Dashboard.ts"
import { renderDashboard } from "./dashboard/page.ts"
import type { RecentEvent } from "./events/Journal.ts"
import { Observability } from "./Observability.ts"
import { observers } from "./watch/handle.ts"

export interface Options {
  /** Turns on forcing breakers, for requests that carry it as a bearer token. At least 16 characters. */
  readonly token?: Redacted.Redacted<string> | string | undefined
  /** Whether events show their errors' messages, which may hold private data. Default: `false`. */
  readonly errorMessages?: boolean | undefined
  /** What the routes are under, such as `"/admin"`. Default: the root. */
  readonly path?: `/${string}` | undefined
  /** The dashboard's heading. Default: `"Resilience"`. */
  readonly title?: string | undefined
}

const fields = {
  token: Fields.field("16 or more visible ASCII characters, with no spaces", false, (input) => {
    const token = Redacted.isRedacted(input) ? Redacted.value(input) : undefined
    return typeof token === "string" && /^[!-~]{16,}$/.test(token) ? Redacted.make(token) : undefined
  }),
  errorMessages: Fields.flag,
  path: text('a path such as "/admin"', /^(\/[\w.~-]+)*\/?$/),
  title: text("some text", /\S/)
}

const headers = { "cache-control": "no-store", "x-content-type-options": "nosniff" }

const json = (body: unknown) => HttpServerResponse.jsonUnsafe(body, { headers })

const viewPath = "resilience/view"
const forcePath = "resilience/force"

const addRoutes = Effect.fnUntraced(function* (root: HttpRouter.HttpRouter, options: Options) {
  // Redacted first, so that the message about a bad token does not print it.
  const secret = typeof options.token === "string" ? Redacted.make(options.token) : options.token
  const settings = yield* readOptions("Admin", { ...options, token: secret }, fields)
  const { token, errorMessages = false, path = "/", title = "Resilience" } = settings
  const service = yield* Observability
  const observer = observers.get(service)
  if (observer === undefined)
    return yield* Effect.die(new Error("Admin.layer needs the service of Observability.layer"))

  const censor = (event: RecentEvent): RecentEvent =>
    errorMessages || event.error === undefined ? event : { ...event, error: { type: event.error.type } }
  const dashboard = yield* makeDashboard(observer, censor)
  const page = yield* Effect.cached(
    Effect.sync(() => renderDashboard({ title, viewPath, forcePath, canForce: token !== undefined }))
  )

  const metrics = Effect.map(service.prometheus, (text) =>
    HttpServerResponse.text(text, { contentType: "text/plain; version=0.0.4; charset=utf-8" })
  )
  const state = Effect.zipWith(service.state, service.recentEvents, ({ startedAt, policies, components }, events) =>
    json({
      startedAt,
      policies: policies.map((policy) => ({ ...policy, events: policy.events.map(censor) })),
      components: components.map((component) => ({ ...component, events: component.events.map(censor) })),
      events: events.map(censor)
    })
  )
  const view = HttpServerRequest.ParsedSearchParams.useSync(({ show, events, changes }) =>
    json(
      dashboard.view({
        id: typeof show === "string" ? show : undefined,
        onlyItsEvents: events === "shown",
        onlyChanges: changes === "only"
      })
    )
  )
  // In another site's frame, the page could be dressed up to have the token typed in for something else.
  const pageHeaders = token ? { ...headers, "content-security-policy": "frame-ancestors 'self'" } : headers
  const html = Effect.map(page, (body) =>
    HttpServerResponse.text(body, { contentType: "text/html; charset=utf-8", headers: pageHeaders })
  )

  yield* (path === "/" ? root : root.prefixed(path)).addAll([
    HttpRouter.route("GET", "/", html),
    // Machines ask for these two every few seconds, which would fill the access log.
    HttpRouter.route("GET", "/metrics", HttpMiddleware.withLoggerDisabled(metrics)),
    HttpRouter.route("GET", `/${viewPath}`, HttpMiddleware.withLoggerDisabled(view)),
    HttpRouter.route("GET", "/resilience", state),
    HttpRouter.route("GET", "/resilience/health", Effect.map(service.health, json)),
    HttpRouter.route("POST", `/${forcePath}`, force(observer, token))
  ])
})

/**
 * Adds the routes to a router. Only forcing asks for the token, so serve them on a port that the public cannot reach.
 *
 * ```ts
 * HttpRouter.serve(Admin.layer()).pipe(
 *   Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 8081 })),
 *   Layer.provide(Observability.layer())
 * )
 * ```
 */
export const layer = (
  options: Options = {}
): Layer.Layer<never, InvalidPolicy, HttpRouter.HttpRouter | Observability> =>
  HttpRouter.use((router) => addRoutes(router, options))
