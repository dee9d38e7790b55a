import { format } from "effect/Formatter"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as SchemaAST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import type { InvalidPolicy } from "../../Errors.ts"

export type Problem = InvalidPolicy["problems"][number]

const maxValueLength = 80

export const problem = (option: string, value: unknown, allowed: string): Problem => {
  const text = value === undefined ? "missing" : typeof value === "function" ? "a function" : format(value)
  return { option, value: text.length > maxValueLength ? `${text.slice(0, maxValueLength)}…` : text, allowed }
}

/** The message of a union's member that the input was not meant for. Reports leave it out. */
export const otherMember = "the other member of the union"

/** How `allowed` starts for a name that is no option. */
export const noSuchOption = "no such option"

type Author = "code" | "file"

const isOnlyForCode = (field: SchemaAST.AST): boolean => fieldOf(field.annotations?.optionField, "json") === false

const describeLeaf = (issue: SchemaIssue.Leaf, author: Author): string => {
  if (issue._tag === "InvalidType" && issue.ast._tag === "Objects") return "a section of options"
  if (issue._tag !== "UnexpectedKey" || issue.ast._tag !== "Objects") return SchemaIssue.defaultLeafHook(issue)
  const known = issue.ast.propertySignatures
    .filter(({ type }) => author === "code" || !isOnlyForCode(type))
    .map(({ name }) => String(name))
  return `${noSuchOption}; the options here are ${known.join(", ")}`
}

/** Decodes, or lists every wrong option with its value and what is allowed. */
export const decodeOptions = <A>(
  schema: Schema.Codec<A, unknown>,
  written: unknown,
  author: Author = "code"
): Result.Result<A, ReadonlyArray<Problem>> =>
  Result.mapError(Schema.decodeUnknownResult(schema)(written, { errors: "all", onExcessProperty: "error" }), (error) =>
    SchemaIssue.makeFormatterStandardSchemaV1({ leafHook: (issue) => describeLeaf(issue, author) })(error.issue)
      .issues.filter(({ message }) => message !== otherMember)
      .map(({ path = [], message }) => {
        const names = path.map(String)
        return problem(names.join(".") || "options", names.reduce(fieldOf, written), message)
      })
  )
