import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { InvalidPolicy } from "../../Errors.ts"
import { decodeOptions } from "./problems.ts"

/** The decoded options, or an `InvalidPolicy` that lists every wrong one. */
export const checkOptions = <A>(
  policy: string,
  schema: Schema.Codec<A, unknown>,
  options: unknown
): Result.Result<A, InvalidPolicy> =>
  Result.mapError(decodeOptions(schema, options), (problems) => new InvalidPolicy({ policy, problems }))
