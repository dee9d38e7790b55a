import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { InvalidPolicy } from "../../Errors.ts"
import { decodeOptions, problem } from "./problems.ts"

/** The decoded options, or an `InvalidPolicy` that lists every wrong one. */
export const checkOptions = <A>(
  policy: string,
  schema: Schema.Codec<A, unknown>,
  options: unknown
): Result.Result<A, InvalidPolicy> =>
  Result.mapError(decodeOptions(schema, options), (problems) => new InvalidPolicy({ policy, problems }))

/** A call or a pipeable has no Layer to fail in, so a wrong argument is a defect. */
export const badArgument = (policy: string, name: string, value: unknown, allowed: string): Effect.Effect<never> =>
  Effect.die(new InvalidPolicy({ policy, problems: [problem(name, value, allowed)] }))
