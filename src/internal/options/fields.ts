// The kinds of value that an option can have. Each takes what code passes and the text that a file or an environment
// variable holds, and each says in words what it allows.
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as JsonSchema from "effect/JsonSchema"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import * as SchemaIssue from "effect/SchemaIssue"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { readMillis } from "./durations.ts"

/** Reads an `A` from whatever is written. `Input` is only for the types: it is what code may pass. */
export type Field<A, Input = unknown> = Schema.Codec<A, unknown> & { readonly "~input"?: Input }

/** `json` describes the value for editors. It is `false` for what only code can give, such as a function. */
export const field = <A, Input = A>(
  allowed: string | ((input: unknown) => string),
  json: JsonSchema.JsonSchema | false,
  read: (input: unknown) => A | undefined
): Field<A, Input> => {
  const describe = typeof allowed === "string" ? () => allowed : allowed
  const decoded = Schema.declare((_): _ is A => true, { optionField: { allowed: describe(undefined), json } })
  return Schema.Unknown.pipe(
    Schema.decodeTo(decoded, {
      decode: SchemaGetter.transformEffect((input: unknown) => {
        const value = read(input)
        return value === undefined
          ? Effect.fail(new SchemaIssue.InvalidValue({ message: describe(input) }))
          : Effect.succeed(value)
      }),
      encode: SchemaGetter.transform((value: A): unknown => value)
    })
  )
}

/** What a field allows, in words. */
export const allowedBy = ({ ast }: Field<unknown>): string =>
  String(fieldOf(ast.annotations?.optionField, "allowed") ?? "a section of options")

const decimal = /^\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*$/i

export const readNumber = (input: unknown): number =>
  typeof input === "number" ? input : typeof input === "string" && decimal.test(input) ? Number(input) : Number.NaN

const keepIf = (value: number | undefined, valid: (value: number) => boolean): number | undefined =>
  value !== undefined && valid(value) ? value : undefined

export const readWhole = (input: unknown, minimum: number, maximum = Number.MAX_SAFE_INTEGER): number | undefined =>
  keepIf(readNumber(input), (n) => Number.isInteger(n) && n >= minimum && n <= maximum)

export const whole = (minimum: number, maximum?: number): Field<number, number> =>
  field(
    maximum === undefined ? `a whole number of ${minimum} or more` : `a whole number from ${minimum} to ${maximum}`,
    { type: "integer", minimum, ...(maximum === undefined ? {} : { maximum }) },
    (input) => readWhole(input, minimum, maximum)
  )

export const atLeast = (minimum: number): Field<number, number> =>
  field(`a number of ${minimum} or more`, { type: "number", minimum }, (input) =>
    keepIf(readNumber(input), (n) => Number.isFinite(n) && n >= minimum)
  )

export const positive: Field<number, number> = field(
  "a number above 0",
  { type: "number", exclusiveMinimum: 0 },
  (input) => keepIf(readNumber(input), (n) => Number.isFinite(n) && n > 0)
)

export const fraction = (zero: "from 0" | "above 0"): Field<number, number> =>
  field(
    (input) => {
      const percent = readNumber(typeof input === "string" ? input.replace(/%\s*$/, "") : input)
      const hint = percent > 1 && percent <= 100 ? ` (for ${percent}%, write ${+(percent / 100).toFixed(8)})` : ""
      return `a fraction ${zero} up to 1${hint}`
    },
    { type: "number", [zero === "from 0" ? "minimum" : "exclusiveMinimum"]: 0, maximum: 1 },
    (input) => keepIf(readNumber(input), (n) => n <= 1 && (zero === "from 0" ? n >= 0 : n > 0))
  )

export const readBoolean = (input: unknown): boolean | undefined => {
  if (typeof input === "boolean") return input
  const text = typeof input === "string" ? input.trim().toLowerCase() : undefined
  return text === "true" ? true : text === "false" ? false : undefined
}

export const flag: Field<boolean, boolean> = field("true or false", { type: "boolean" }, readBoolean)

export const string: Field<string, string> = field("text", { type: "string" }, (input) =>
  typeof input === "string" ? input : undefined
)

export const oneOf = <const Choice extends string>(choices: ReadonlyArray<Choice>): Field<Choice, Choice> =>
  field(choices.map((choice) => `"${choice}"`).join(", "), { enum: [...choices] }, (input) =>
    choices.find((choice) => choice === input)
  )

export const durationJson: JsonSchema.JsonSchema = { type: ["string", "number"], minimum: 0 }

export const readPositiveMillis = (input: unknown): number | undefined => keepIf(readMillis(input), (ms) => ms > 0)

/** In milliseconds. */
export const duration = (
  range: "above 0" | "of 0 or more",
  finite: "finite" | "or Infinity"
): Field<number, Duration.Input> =>
  field(`a ${finite === "finite" ? "finite " : ""}duration ${range}, such as "2 seconds"`, durationJson, (input) =>
    keepIf(
      readMillis(input),
      (ms) => (range === "above 0" ? ms > 0 : ms >= 0) && (finite !== "finite" || ms < Infinity)
    )
  )

export const callback = <F>(allowed: string): Field<F, F> =>
  field(allowed, false, (input) => (typeof input === "function" ? (input as F) : undefined))
