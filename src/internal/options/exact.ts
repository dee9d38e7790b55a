import type { Pipeable } from "effect/Pipeable"

/** Values whose fields are not options. */
type Opaque =
  | Pipeable
  | ReadonlyArray<unknown>
  | ((...args: never) => unknown)
  | { readonly protect: unknown }
  | { readonly trySpendUnsafe: unknown }

type FieldsOf<Shape> = Shape extends Opaque ? never : Shape extends object ? keyof Shape : never
type FieldOf<Shape, Name> = Shape extends Opaque ? never : Name extends keyof Shape ? Shape[Name] : never

/** Refuses a misspelt option at any depth. TypeScript does not check for extra fields in an inferred type. */
export type NoExtras<Given, Shape> = Given extends Opaque
  ? unknown
  : Given extends object
    ? {
        readonly [Name in keyof Given]: Name extends FieldsOf<Shape>
          ? NoExtras<Given[Name], FieldOf<Shape, Name>>
          : never
      }
    : unknown
