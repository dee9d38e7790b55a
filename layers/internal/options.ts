// Fields that several Layers have, and a short way to put a flat set of them through `checkOptions`.
import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { InvalidPolicy } from "../../src/Errors.ts"
import * as F from "../../src/extend/Options.ts"

export const flag: F.Field<boolean> = F.flag

/** In milliseconds. */
export const span: F.Field<number> = F.duration("above 0", "finite")

/** In milliseconds, and Infinity for `false`. */
export const timeLimit: F.Field<number> = F.field(
  'a duration above 0, such as "2 seconds", or false',
  false,
  (input) => (input === false ? Number.POSITIVE_INFINITY : F.readPositiveMillis(input))
)

/** In bytes. */
export const byteSize: F.Field<number> = F.field('a size above 0, such as "2 MiB"', { type: "string" }, (input) => {
  const bytes = Number(Option.getOrUndefined(ByteSize.fromInput(input as ByteSize.Input)))
  return bytes > 0 ? bytes : undefined
})

export const text = (allowed: string, pattern: RegExp): F.Field<string> =>
  F.field(allowed, { type: "string" }, (input) =>
    typeof input === "string" && pattern.test(input) ? input : undefined
  )

type Fields = Readonly<globalThis.Record<string, F.Field<unknown>>>

/** An option that is `undefined` counts as left out. */
export const readOptions = <Known extends Fields>(
  name: string,
  options: object,
  fields: Known,
  required: ReadonlyArray<keyof Known & string> = []
): Effect.Effect<{ readonly [Option in keyof Known]?: Known[Option]["Type"] }, InvalidPolicy> => {
  const schema = Schema.Struct(
    Record.map(fields as Fields, (field, option) => (required.includes(option) ? field : Schema.optionalKey(field)))
  )
  const given = Object.entries(options ?? {}).filter(([, value]) => value !== undefined)
  const written = Object.fromEntries([...required.map((option) => [option, undefined]), ...given])
  return Effect.fromResult(F.checkOptions(name, schema, written)) as Effect.Effect<never, InvalidPolicy>
}
