import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import { InvalidPolicy } from "../../src/Errors.ts"
import * as F from "../../src/internal/options/fields.ts"
import { problem } from "../../src/internal/options/problems.ts"
import { readOptions, span, text } from "../internal/options.ts"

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
    const given = yield* readOptions(name, options, fields, ["client", "expectedReplicas"])
    const expectedReplicas = given.expectedReplicas as number
    const quorum = given.quorum ?? Math.min(expectedReplicas, Math.max(2, Math.ceil(expectedReplicas / 4)))
    if (quorum > expectedReplicas) {
      const problems = [problem("quorum", quorum, `at most expectedReplicas, which is ${expectedReplicas}`)]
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
