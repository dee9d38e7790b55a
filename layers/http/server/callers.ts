// Who a request counts against.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Predicate from "effect/Predicate"
import * as F from "../../../src/extend/Options.ts"
import { refuse } from "./answer.ts"
import { clientKey } from "./clientAddress.ts"
import * as problems from "./problems.ts"

/** Reads a value from a request, or from services such as the signed-in user. */
export type FromRequest<A, E = never, R = never> = (request: HttpServerRequest) => A | Effect.Effect<A, E, R>

type Part<E, R> = "address" | "route" | FromRequest<string | undefined, E, R>

/**
 * The client's address, the matched route, or a function that names a user or tenant. A request for which the function
 * gives `undefined` counts by its address. A list counts each combination apart, and `"all"` counts everyone together.
 */
export type By<E = never, R = never> = "all" | Part<E, R> | ReadonlyArray<Part<E, R>>

/** Keys are kept in memory, and may come from a header. */
export const maxKeyLength = 512

const isPart = (input: unknown): boolean => input === "address" || input === "route" || Predicate.isFunction(input)

export const byField: F.Field<unknown> = F.field(
  '"address", "route", a function of the request, a list of those, or "all"',
  false,
  (input) => (input === "all" || (Array.isArray(input) ? input.every(isPart) : isPart(input)) ? input : undefined)
)

export const read = <A, E, R>(from: FromRequest<A, E, R>, request: HttpServerRequest): Effect.Effect<A, E, R> => {
  const value = from(request)
  return Effect.isEffect(value) ? (value as Effect.Effect<A, E, R>) : Effect.succeed(value as A)
}

const routeKey: Effect.Effect<string> = Effect.withFiber(({ context }) => {
  const route = Context.getOrUndefined(context, HttpRouter.RouteContext)?.route
  return route === undefined
    ? Effect.die(new Error('by: "route" needs route middleware, since global middleware runs before routing'))
    : Effect.succeed(`${route.method} ${route.path}`)
})

const partKey = <E, R>(part: Part<E, R>, request: HttpServerRequest): Effect.Effect<string, E, R> => {
  if (part === "address") return Effect.succeed(clientKey(request))
  if (part === "route") return routeKey
  // The `@` keeps a user who is named like an address from spending that address's quota.
  return Effect.mapEager(read(part, request), (name) => (name === undefined ? clientKey(request) : `@${name}`))
}

const keyOf = <E, R>(by: By<E, R>, request: HttpServerRequest): Effect.Effect<string | undefined, E, R> => {
  if (by === "all") return Effect.undefined
  if (Predicate.isString(by) || Predicate.isFunction(by)) return partKey(by as Part<E, R>, request)
  const parts = Effect.forEach(by, (part) => partKey(part, request))
  return Effect.map(parts, (parts) => JSON.stringify(parts))
}

/** Continues with the current request's key, or refuses a request whose key is too long to keep. */
export const withCallerKey = <E, R, E2, R2>(
  by: By<E, R>,
  next: (
    key: string | undefined,
    request: HttpServerRequest,
    context: Context.Context<never>
  ) => Effect.Effect<HttpServerResponse, E2, R2>
): Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest> =>
  Effect.withFiber(({ context }) => {
    const request = Context.getUnsafe(context, HttpServerRequest)
    return Effect.flatMapEager(keyOf(by, request), (key) =>
      key !== undefined && key.length > maxKeyLength ? refuse(problems.keyTooLong) : next(key, request, context)
    )
  })
