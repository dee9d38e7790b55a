import { createHash, timingSafeEqual } from "node:crypto"
import * as Effect from "effect/Effect"
import type { HttpServerRequest, ParsedSearchParams } from "effect/http/HttpServerRequest"
import { schemaSearchParams } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Problem from "../../http/Problem.ts"
import { printable } from "../events/errors.ts"
import { type Breaker, breakerOf, keyedControlsOf } from "../watch/breakers.ts"
import type { Observer } from "../watch/Observer.ts"

type Answer = Effect.Effect<HttpServerResponse.HttpServerResponse, never, ParsedSearchParams>

const actions = { open: "forceOpen", closed: "disable", automatic: "reset" } as const

const Query = Schema.Struct({
  name: Schema.String,
  state: Schema.Literals(["open", "closed", "automatic"]),
  key: Schema.optionalKey(Schema.NonEmptyString)
})

const refuse = (status: number, code: string, title: string) =>
  Problem.respond({ status, code, title, retryable: false })

// Digests have one length, so comparing them gives away nothing of the token's.
const digest = (text: string) => createHash("sha256").update(text).digest()

const hasToken = (request: HttpServerRequest, token: Redacted.Redacted<string>): boolean =>
  timingSafeEqual(
    digest(request.headers.authorization?.match(/^bearer +(.*)$/i)?.[1] ?? ""),
    digest(Redacted.value(token))
  )

/** Whether some policy's calls all use one circuit of it, which forcing their key would not reach. */
const ignoresKeys = (breaker: Breaker, { policies }: Observer): boolean =>
  [...policies.keys()].some((policy) => {
    const slot = policy.slots.get("circuitBreaker")
    return slot?.instance === breaker && slot.policy !== policy && !slot.perKey
  })

/** Handles `POST …?name=risk&state=open`. The name is a breaker's, or that of a policy that uses one. */
export const force = (
  observer: Observer,
  token: Redacted.Redacted<string> | undefined
): ((request: HttpServerRequest) => Answer) =>
  Effect.fnUntraced(function* (request) {
    if (token === undefined) {
      return yield* refuse(403, "forcing-off", "Forcing breakers is off, because the admin routes were given no token")
    }
    // Another site's page cannot send the token without CORS, but a program may allow that for all of its routes.
    if (/^(?:cross|same)-site$/.test(request.headers["sec-fetch-site"] ?? "")) {
      return yield* refuse(403, "cross-site", "A breaker cannot be forced from another site's page")
    }
    if (!hasToken(request, token)) {
      const response = yield* refuse(401, "unauthorized", "Send the admin token as Authorization: Bearer TOKEN")
      return HttpServerResponse.setHeader(response, "www-authenticate", "Bearer")
    }
    // A misspelt `key` must not force every key.
    const query = yield* Effect.result(schemaSearchParams(Query, { onExcessProperty: "error" }))
    if (Result.isFailure(query)) {
      return yield* refuse(400, "bad-query", "Give name, state (open, closed or automatic) and, for one key, key")
    }
    const { name, state, key } = query.success
    const named = [...observer.policies.keys()].filter((policy) => policy.name === name)
    const breakers = new Set(named.flatMap((policy) => breakerOf(policy) ?? []))
    if (breakers.size === 0) return yield* refuse(404, "no-such-breaker", "No policy of that name has a breaker")
    if (key !== undefined && [...breakers].some((breaker) => ignoresKeys(breaker, observer))) {
      return yield* refuse(409, "not-per-key", "That breaker is shared without perKey, so it cannot be set for one key")
    }

    const controls = Array.from(breakers, keyedControlsOf).map((all) => (key === undefined ? all : all.forKey(key)))
    yield* Effect.forEach(controls, (control) => control[actions[state]], { discard: true })
    yield* Effect.annotateLogs(Effect.logWarning("Breaker set through the admin route"), {
      policy: name,
      state,
      ...(key !== undefined && { key: printable(key) }),
      remoteAddress: Option.getOrElse(request.remoteAddress, () => "unknown")
    })
    return HttpServerResponse.jsonUnsafe({ name, key, state: yield* controls[0]?.state ?? Effect.undefined })
  }, Effect.uninterruptible)
