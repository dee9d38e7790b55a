// The field and the message of an error that lists wrong options.
import * as Schema from "effect/Schema"

const problem = Schema.Struct({ option: Schema.String, value: Schema.String, allowed: Schema.String })

export const problemList: Schema.$Array<typeof problem> = Schema.Array(problem)

export const listProblems = (problems: typeof problemList.Type): string =>
  problems.map(({ option, value, allowed }) => `\n  ${option} is ${value}; allowed: ${allowed}`).join("")
