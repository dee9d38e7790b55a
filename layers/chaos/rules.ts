// Checks faults, which may come from an operator as JSON.
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidPolicy } from "../../src/Errors.ts"
import * as F from "../../src/extend/Options.ts"
import { decodeOptions, type Problem, problem } from "../../src/extend/Options.ts"

const optional = Schema.optional

const endings = ["error", "defect", "hang", "result", "status"] as const
const maxFaults = 100

/** A checked fault. Times are milliseconds. */
export interface Rule {
  readonly rate?: number | undefined
  readonly latency?: number | undefined
  readonly error?: unknown
  readonly defect?: unknown
  readonly hang?: true | undefined
  readonly result?: unknown
  readonly status?: number | undefined
  readonly retryAfter?: number | undefined
  /** For HTTP alone. */
  readonly body?: string | undefined
  readonly afterCall?: boolean | undefined
}

export const text: F.Field<string> = F.field("text", false, (input) => (typeof input === "string" ? input : undefined))

export const commonFields: Schema.Struct.Fields = {
  rate: optional(F.fraction("from 0")),
  latency: optional(F.duration("of 0 or more", "finite")),
  error: optional(Schema.Unknown),
  defect: optional(Schema.Unknown),
  hang: optional(F.field("true", false, (input) => (input === true ? input : undefined))),
  result: optional(Schema.Unknown),
  retryAfter: optional(F.duration("of 0 or more", "finite")),
  afterCall: optional(F.flag)
}

/** `result: undefined` is a result: that of a call that returns nothing. */
export const endingsOf = (rule: Rule): ReadonlyArray<(typeof endings)[number]> =>
  endings.filter((ending) => (ending === "result" ? "result" in rule : rule[ending] !== undefined))

const conflicts = (rule: Rule, index: number): ReadonlyArray<Problem> => {
  const { length } = endingsOf(rule)
  const wrong = (isWrong: boolean, allowed: string) => (isWrong ? [problem(`faults.${index}`, rule, allowed)] : [])
  return [
    ...wrong(length === 0 && rule.latency === undefined, `a fault with latency, or one of ${endings.join(", ")}`),
    ...wrong(length > 1, `only one of ${endings.join(", ")} in each fault`),
    ...wrong(rule.retryAfter !== undefined && rule.status === undefined, "retryAfter only beside a status"),
    ...wrong(rule.body !== undefined && rule.status === undefined, "body only beside a status"),
    ...wrong(rule.error === false || rule.defect === false, "an error or a defect, or true for a stock one")
  ]
}

export interface Settings<R> {
  readonly faults?: ReadonlyArray<R> | undefined
  readonly seed?: number | string | undefined
  readonly enabled?: boolean | undefined
}

export type Check<R> = (options: unknown) => Result.Result<Settings<R>, InvalidPolicy>

/** `fields` must decode to an `R`. */
export const makeCheck = <R extends Rule>(name: string, fields: Schema.Struct.Fields): Check<R> => {
  const schema = Schema.Struct({
    faults: optional(Schema.Array(Schema.Struct(fields))),
    seed: optional(Schema.Union([Schema.Finite, Schema.String])),
    enabled: optional(F.flag)
  }) as Schema.Top as F.Field<Settings<R>>
  return (options) =>
    decodeOptions(schema, options).pipe(
      Result.flatMap((settings) => {
        const { faults = [] } = settings
        const problems =
          faults.length > maxFaults
            ? [problem("faults.length", faults.length, `at most ${maxFaults}`)]
            : faults.flatMap(conflicts)
        return problems.length > 0 ? Result.fail(problems) : Result.succeed(settings)
      }),
      Result.mapError((problems) => new InvalidPolicy({ policy: name, problems }))
    )
}
