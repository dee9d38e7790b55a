// The path of every request, outermost first:
//
//     health → correlation id → shutdown → error contract → body limits → priority and tenant → deadline → guard → the router
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpEffect from "effect/http/HttpEffect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import * as Priority from "../../../src/Priority.ts"
import * as Tenant from "../../../src/Tenant.ts"
import * as Problem from "../Problem.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { answer, refuse } from "./answer.ts"
import { BufferedBodies } from "./BufferedBodies.ts"
import { maxKeyLength } from "./callers.ts"
import { Exchange } from "./Exchange.ts"
import { FailureLog } from "./FailureLog.ts"
import { finish } from "./finish.ts"
import { makeHealth } from "./health.ts"
import type { Lifecycle } from "./Lifecycle.ts"
import type { Middleware } from "./Middleware.ts"
import { type Options, settingsOf } from "./options.ts"
import { makeOverloadGuard } from "./overloadGuard.ts"
import * as problems from "./problems.ts"
import { makeRefusalLog } from "./RefusalLog.ts"
import { RouteRules } from "./RouteRules.ts"

/** Any caller may ask for less than its due. Only the `priority` option can grant more. */
const lowered = ({ headers }: HttpServerRequest): "low" | undefined =>
  headers[WireHeaders.priority] === "low" ? "low" : undefined

export const makePipeline: (
  options: Options,
  lifecycle: Lifecycle
) => Effect.Effect<{ readonly middleware: Middleware; readonly rules: RouteRules }, InvalidPolicy, Scope.Scope> =
  Effect.fnUntraced(function* (options, lifecycle) {
    const settings = yield* settingsOf(options)
    const health = settings.health && (yield* makeHealth(settings.health, lifecycle))
    const rules = new RouteRules(settings.routes, yield* HttpRouter.RouterConfig)
    const guard =
      options.guard === false
        ? undefined
        : yield* makeOverloadGuard({ ...options.guard, name: options.guard?.name ?? "server" })
    const { trustedProxies } = settings
    const failures = new FailureLog()
    const server = { lifecycle, failures, bodies: new BufferedBodies(settings.maxBufferedPerAddress) }
    lifecycle.connections.maxIdlePerAddress = settings.maxIdlePerAddress
    const refusals = yield* makeRefusalLog
    const deadlines = Object.values(settings.routes).map(({ deadline }) => deadline ?? 0)
    lifecycle.connections.allowRequestsOf(Math.max(settings.deadline, ...deadlines))

    const middleware = <E, R>(router: Effect.Effect<HttpServerResponse, E, R>) => {
      // The router expects to start uninterruptible, and itself makes each route interruptible unless the route forbids it.
      const routed = Effect.uninterruptible(router)

      const handle = (
        request: HttpServerRequest,
        exchange: Exchange
      ): Effect.Effect<HttpServerResponse, unknown, R | HttpServerRequest | Scope.Scope> => {
        const rule = rules.find(request)
        exchange.limitBody(rule.maxBodySize ?? settings.maxBodySize, settings.readIdleTimeout)
        const own = rule.deadline ?? settings.deadline
        const millis = Math.min(own, WireHeaders.readTimeout(request.headers) ?? own)
        const guarded = guard && rule.guard !== false ? guard(routed, exchange.admission) : routed
        const timed = Effect.interruptible(exchange.withDeadline(guarded, millis))
        const asked = options.priority?.(request)
        const priority =
          asked !== undefined && Priority.all.includes(asked) ? asked : (lowered(request) ?? rule.priority)
        const tenant = options.tenant?.(request)
        if (priority === undefined && tenant === undefined) return timed
        if (tenant !== undefined && tenant.length > maxKeyLength) return refuse(problems.keyTooLong)
        return Tenant.set(Priority.set(timed, priority ?? "normal"), tenant)
      }

      const serve = Effect.withFiber<HttpServerResponse, E, R | HttpServerRequest | Scope.Scope>((fiber) => {
        const request = Context.getUnsafe(fiber.context, HttpServerRequest)
        const exchange = new Exchange(request, server, fiber)
        // Not restored when we return, since a streamed body and the access log run later and need the correlation id.
        fiber.setContext(exchange.addTo(fiber.context))
        HttpEffect.appendPreResponseHandlerUnsafe(fiber.context, (request, response) =>
          finish(request, response, exchange, settings.writes, refusals)
        )
        const healthAnswer = health?.(request)
        if (healthAnswer) return healthAnswer
        if (exchange.mustBeRefused) return refuse(problems.shuttingDown)
        return Effect.catchCause(
          Effect.flatMap(exchange.track(), () => handle(request, exchange)),
          (cause) => {
            const problem = exchange.blameUpload(cause)
            if (problem) return Problem.respond(problem)
            // The cast holds because `answer` turns the deadline's error into a response.
            return answer(cause, fiber.context, failures) as Effect.Effect<HttpServerResponse, E>
          }
        )
      })

      return trustedProxies.length === 0 ? serve : HttpMiddleware.xForwardedHeaders({ trustedProxies })(serve)
    }

    return { middleware, rules }
  })
