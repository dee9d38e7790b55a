import * as Effect from "effect/Effect"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import * as Core from "../../../src/internal/options/check.ts"
import type { Field } from "../../../src/internal/options/fields.ts"
import { merge, type Written } from "../../../src/internal/options/merge.ts"

/** An option that is `undefined`, at any depth, counts as left out. */
export const checkOptions = <A>(policy: string, schema: Field<A>, written: object): Effect.Effect<A, InvalidPolicy> =>
  Effect.fromResult(Core.checkOptions(policy, schema, merge({}, written as Written)))
