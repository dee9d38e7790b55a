/** Overload control, deadlines, one error contract, health routes and a graceful shutdown, for a whole server. */

import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type InvalidPolicy, isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import { withoutSecrets } from "../../../src/extend/Adapter.ts"
import type { OptionsOr } from "../../../src/index.ts"
import { dependencyFailure, isRpcFailure, type RpcFailure } from "../../internal/dependencyFailure.ts"
import * as Problem from "../Problem.ts"
import { problemOf, problemOfDependency } from "./answer.ts"
import { Exchange } from "./Exchange.ts"
import { Lifecycle } from "./Lifecycle.ts"
import { type Options, planOf, rejectUnused, type ShutdownOptions } from "./options.ts"
import { makePipeline } from "./pipeline.ts"
import { withServerContext } from "./serverContext.ts"

export type { Dependency } from "./health.ts"
export type { Middleware } from "./Middleware.ts"
export type { HealthOptions, Options, RouteOptions, ShutdownOptions } from "./options.ts"

type RouterOptions = NonNullable<Parameters<typeof HttpRouter.serve>[1]>

export interface ServeOptions extends Options {
  readonly shutdown?: ShutdownOptions | undefined
  /** Passed to `HttpRouter.serve`. Its `middleware` also sees refusals, so CORS belongs there. */
  readonly router?:
    | (Omit<RouterOptions, "middleware"> & { readonly middleware?: HttpMiddleware.HttpMiddleware })
    | undefined
}

/** What the routes need from outside, as `HttpRouter.serve` works it out. */
type Needs<R> = Exclude<
  | HttpRouter.Request.Without<R>
  | Exclude<HttpRouter.Request.Only<"Requires", R>, HttpRouter.Provided>
  | Exclude<HttpRouter.Request.Only<"GlobalRequires", R>, HttpRouter.GlobalProvided>,
  HttpRouter.HttpRouter
>

const resolveOptions = <A, E, R>(options: OptionsOr<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.isEffect(options) ? (options as Effect.Effect<A, E, R>) : Effect.succeed(options as A)

/** Adds the pipeline to the router. The routes must be given `recordingRouter`, which notes their names, in its place. */
const install = Effect.fnUntraced(function* (options: Options, lifecycle: Lifecycle) {
  const router = yield* HttpRouter.HttpRouter
  const { middleware, rules } = yield* makePipeline(options, lifecycle)
  yield* router.addGlobalMiddleware((app) => middleware(app))
  return {
    recordingRouter: Layer.succeed(HttpRouter.HttpRouter, rules.recording(router)),
    checkNames: Effect.suspend(() => rejectUnused(rules.unused()))
  }
})

/**
 * `HttpRouter.serve`, made resilient. When its Layer closes, as it does on SIGTERM under `NodeRuntime.runMain`, the
 * server drains before anything that it depends on closes. The options may be an Effect, whose needs become the Layer's.
 *
 * @example
 * ResilientServer.serve(Routes, { deadline: "5 seconds" }).pipe(Layer.provide([Risk.layer, NodeServer]))
 */
export const serve = <A, E, R, E2 = never, R2 = never>(
  routes: Layer.Layer<A, E, R>,
  options: OptionsOr<ServeOptions, E2, R2> = {}
): Layer.Layer<
  A,
  HttpRouter.Request.Without<E> | E2 | InvalidPolicy,
  HttpServer.HttpServer | Needs<R> | Exclude<R2, Scope.Scope>
> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const { shutdown, router = {}, ...rest } = yield* resolveOptions(options)
      const plan = yield* planOf(shutdown)
      const lifecycle = new Lifecycle()
      yield* lifecycle.connections.watch((yield* HttpServer.HttpServer).address)
      // Built last, so it closes first.
      const drain = Layer.effectDiscard(Effect.addFinalizer(() => lifecycle.shutDown(plan)))
      const app = Effect.map(install(rest, lifecycle), ({ recordingRouter, checkNames }) =>
        Layer.tap(Layer.provide(routes, recordingRouter), () => checkNames)
      )
      const served = HttpRouter.serve(Layer.unwrap(app), router)
      return Layer.provideMerge(drain, Layer.provide(served, Layer.fresh(withServerContext)))
    })
  ) as never

/**
 * All of `serve` but its shutdown, as global middleware: for `HttpRouter.toWebHandler`, where the platform owns the
 * process. Provide it to the routes, which puts it outside their own middleware.
 *
 * @example
 * HttpRouter.toWebHandler(Routes.pipe(Layer.provide(ResilientServer.layer())))
 */
export const layer = <E = never, R = never>(
  options: OptionsOr<Options, E, R> = {}
): Layer.Layer<never, E | InvalidPolicy, HttpRouter.HttpRouter | Exclude<R, Scope.Scope>> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const { recordingRouter, checkNames } = yield* install(yield* resolveOptions(options), new Lifecycle())
      // The routes are added after this Layer is built, so the first request is the first chance to check their names.
      let checked = false
      const warn = Effect.catch(checkNames, (error) => Effect.logWarning(error.message))
      yield* (yield* HttpRouter.HttpRouter).addGlobalMiddleware((app) =>
        Effect.suspend(() => {
          if (checked) return app
          checked = true
          return Effect.andThen(warn, app)
        })
      )
      return recordingRouter
    })
  )

/**
 * Turns resilience errors and failed RPCs into their problem responses, and takes them out of the type. An `HttpApi`
 * handler needs it, since it may fail only as its endpoint declares. For `HttpRouter` routes the server does this itself.
 *
 * @example
 * handlers.handle("decision", ({ params }) => decide(params.id).pipe(ResilientServer.answerErrors))
 */
export const answerErrors = <A, E, R>(
  self: Effect.Effect<A, E, R>
): Effect.Effect<A | HttpServerResponse, Exclude<E, ResilienceError | RpcFailure>, R> =>
  Effect.catch(self, (error) => {
    if (isResilienceError(error)) return Problem.respond(problemOf(error))
    const failure = isRpcFailure(error) ? dependencyFailure(error) : undefined
    if (failure === undefined) return Effect.fail(error as Exclude<E, ResilienceError | RpcFailure>)
    const problem = problemOfDependency(failure)
    return Effect.withFiber(({ context }) => {
      const logged = Exchange.of(context)?.server.failures.add(problem, withoutSecrets(Cause.fail(error)))
      return Effect.andThen(logged ?? Effect.void, Problem.respond(problem))
    })
  })
