// An authentication dependency that fails closed: the only way in is a well-formed "yes" from the identity service.
import { Context, Effect, Layer, Redacted, Schema } from "effect"
import { HttpClient, HttpClientResponse, HttpServerRequest, HttpServerResponse } from "effect/http"
import { type InvalidPolicy, Policy } from "effect-resilience"
import { Problem, ResilientClient } from "effect-resilience/layers/http"

// There is no fallback and no last known answer: either would let a revoked token in.
// A wrong token is a 401, which is a healthy answer, so a flood of them cannot open the breaker.
export class IdentityPolicy extends Policy.Service<IdentityPolicy>()("identity", {
  idempotent: true,
  deadline: "1 second",
  timeout: "400 millis",
  retry: { maxAttempts: 2, backoff: { initial: "20 millis" } },
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 100 }
}) {}

export class NotAuthenticated extends Schema.TaggedError<NotAuthenticated>()("NotAuthenticated", {}) {}

/** Kept apart from `NotAuthenticated`, so that an outage does not make clients throw good tokens away. */
export class IdentityUnavailable extends Schema.TaggedError<IdentityUnavailable>()("IdentityUnavailable", {
  cause: Schema.Defect()
}) {}

const User = Schema.Struct({ userId: Schema.NonEmptyString })

export class CurrentUser extends Context.Service<CurrentUser, typeof User.Type>()("CurrentUser") {}

type Verify = (token: Redacted.Redacted) => Effect.Effect<typeof User.Type, NotAuthenticated | IdentityUnavailable>

export class Identity extends Context.Service<Identity, { readonly verify: Verify }>()("Identity") {}

/** Asks `GET baseUrl/session` whose token this is. */
export const identityAt = (baseUrl: string): Layer.Layer<Identity, InvalidPolicy, HttpClient.HttpClient> =>
  Layer.effect(
    Identity,
    Effect.gen(function* () {
      const client = ResilientClient.withPolicy(yield* HttpClient.HttpClient, yield* IdentityPolicy)
      const verify: Verify = (token) =>
        client.get(`${baseUrl}/session`, { headers: { authorization: `Bearer ${Redacted.value(token)}` } }).pipe(
          Effect.flatMap(
            HttpClientResponse.matchStatus({
              200: HttpClientResponse.schemaBodyJson(User),
              401: () => Effect.fail(new NotAuthenticated()),
              403: () => Effect.fail(new NotAuthenticated()),
              orElse: ({ status }) => Effect.fail(new Error(`The identity service answered ${status}`))
            })
          ),
          Effect.mapError((cause) => (cause instanceof NotAuthenticated ? cause : new IdentityUnavailable({ cause })))
        )
      return { verify }
    })
  ).pipe(Layer.provide(IdentityPolicy.layer))

const bearerToken = Effect.flatMap(HttpServerRequest.HttpServerRequest, ({ headers }) => {
  const token = /^Bearer ([\w.~+/-]{1,4096}=*)$/i.exec(headers.authorization ?? "")?.[1]
  return token === undefined ? Effect.fail(new NotAuthenticated()) : Effect.succeed(Redacted.make(token))
})

const unauthenticated = Problem.respond({
  status: 401,
  code: "not-authenticated",
  title: "A valid token is needed",
  retryable: false
}).pipe(Effect.map(HttpServerResponse.setHeader("www-authenticate", "Bearer")))

const unavailable = Problem.respond({
  status: 503,
  code: "authentication-unavailable",
  title: "The token could not be checked",
  retryable: true
})

/** Runs the handler only for a verified user. Every other way that the check can end is a refusal. */
export const authenticated = <E, R>(
  handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E, R>
): Effect.Effect<
  HttpServerResponse.HttpServerResponse,
  E,
  Exclude<R, CurrentUser> | Identity | HttpServerRequest.HttpServerRequest
> =>
  Effect.matchEffect(
    Effect.flatMap(bearerToken, (token) => Identity.use(({ verify }) => verify(token))),
    {
      onSuccess: (user) => Effect.provideService(handler, CurrentUser, user),
      onFailure: ({ _tag }) => (_tag === "NotAuthenticated" ? unauthenticated : unavailable)
    }
  )
