import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { InvalidPolicy } from "../../src/Errors.ts"
import * as F from "../../src/extend/Options.ts"
import { readOptions, span, text } from "../internal/options.ts"
import { type Endpoint, parseUrl } from "./connection/url.ts"

export type WhenAway = "local" | "allow" | "deny"

/** The options of `RedisSharing.layer`, with every default filled in. */
export interface Settings {
  readonly expectedReplicas: number
  readonly quorum: number
  readonly whenAway: WhenAway
  /** In milliseconds. */
  readonly timeout: number
  readonly prefix: string
  readonly except: ReadonlyArray<string>
}

/** A wrong option is usually quoted, but a URL or a TLS key must not be, whichever option it was given as. */
const hideSecrets = Effect.mapError(({ policy, problems }: InvalidPolicy) => {
  const mayBeSecret = ({ option, value }: (typeof problems)[number]) =>
    value !== "missing" && (!quotable.includes(option) || value.includes("://"))
  const shown = problems.map((problem) => (mayBeSecret(problem) ? { ...problem, value: "(hidden)" } : problem))
  return new InvalidPolicy({ policy, problems: shown })
})

const quotable = ["expectedReplicas", "quorum", "whenAway", "timeout", "prefix", "except"]

const name = "RedisSharing"

const fields = {
  client: F.field("a Layer that provides Effect's Redis service", false, (input) =>
    Layer.isLayer(input) ? input : undefined
  ),
  expectedReplicas: F.whole(1),
  quorum: F.whole(1),
  whenAway: F.oneOf<WhenAway>(["local", "allow", "deny"]),
  timeout: span,
  // Braces would choose the cluster slot.
  prefix: text("up to 200 characters, with no braces", /^[^{}]{0,200}$/),
  except: F.field("a list of policy names", false, (input) =>
    Array.isArray(input) && input.every(Predicate.isString) ? input : undefined
  )
}

export const readSettings: (options: object) => Effect.Effect<Settings, InvalidPolicy> = Effect.fnUntraced(
  function* (options) {
    const given = yield* hideSecrets(readOptions(name, options, fields, ["client", "expectedReplicas"]))
    const expectedReplicas = given.expectedReplicas as number
    const quorum = given.quorum ?? Math.min(expectedReplicas, Math.max(2, Math.ceil(expectedReplicas / 4)))
    if (quorum > expectedReplicas) {
      const problems = [F.problem("quorum", quorum, `at most expectedReplicas, which is ${expectedReplicas}`)]
      return yield* new InvalidPolicy({ policy: name, problems })
    }
    return {
      expectedReplicas,
      quorum,
      whenAway: given.whenAway ?? "local",
      timeout: given.timeout ?? 50,
      prefix: given.prefix ?? "effect-resilience:",
      except: given.except ?? []
    }
  }
)

const connectionFields = {
  url: F.field("redis://USER:PASSWORD@HOST:PORT or rediss://…, with the password percent-encoded", false, (input) => {
    const url = Redacted.isRedacted(input) ? Redacted.value(input) : input
    return Predicate.isString(url) ? Option.getOrUndefined(parseUrl(url)) : undefined
  }),
  timeout: span,
  tls: F.field("Node's TLS options", false, (input) => (Predicate.isObject(input) ? input : undefined))
}

/** Node runs a longer timer at once. */
const longestTimerMillis = 2 ** 31 - 1

/** The options of `RedisConnection.layer`, with `timeout` in milliseconds. */
export const readConnectionSettings: (
  options: object
) => Effect.Effect<Endpoint & { readonly timeout: number }, InvalidPolicy> = Effect.fnUntraced(function* (options) {
  const policy = "RedisConnection"
  // A bare URL in place of the options would be listed letter by letter.
  const given = yield* readOptions(policy, Predicate.isObject(options) ? options : {}, connectionFields, ["url"])
  const endpoint = given.url as Endpoint
  if (given.tls && !endpoint.tls) {
    return yield* new InvalidPolicy({
      policy,
      problems: [F.problem("tls", "", "left out, unless the URL is rediss://")]
    })
  }
  return { ...endpoint, tls: given.tls ?? endpoint.tls, timeout: Math.min(given.timeout ?? 2_000, longestTimerMillis) }
}, hideSecrets)
