// The options Schema as a plain tree, for what has to walk it: environment variables and the editors' JSON Schema.
import type * as JsonSchema from "effect/JsonSchema"
import type * as SchemaAST from "effect/SchemaAST"

/** An option can be several of these at once: `budget` is a section, or the value `false`. */
export interface Shape {
  readonly fields?: ReadonlyMap<string, Shape>
  /** For a section whose keys the user names. */
  readonly named?: Shape
  /** `json` is `false` for what only code can give. */
  readonly value?: { readonly allowed: string; readonly json: JsonSchema.JsonSchema | false }
}

export const shapeOf = (ast: SchemaAST.AST): Shape => {
  if (ast._tag === "Union") return Object.assign({}, ...ast.types.map(shapeOf))
  if (ast._tag !== "Objects") return { value: ast.annotations?.optionField as NonNullable<Shape["value"]> }
  const [index] = ast.indexSignatures
  if (index) return { named: shapeOf(index.type) }
  return { fields: new Map(ast.propertySignatures.map(({ name, type }) => [String(name), shapeOf(type)])) }
}

/** The path of every option that takes a value, except those below a name of the user's. */
export const valuePaths = (shape: Shape): ReadonlyArray<ReadonlyArray<string>> => [
  ...(shape.value ? [[]] : []),
  ...[...(shape.fields ?? [])].flatMap(([name, field]) => valuePaths(field).map((path) => [name, ...path]))
]
