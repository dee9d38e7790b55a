/**
 * The kinds of value that an option can have. Each takes what code passes and the text that a file or an environment
 * variable holds, and says in words what it allows. Durations become milliseconds.
 */
export { badArgument, checkOptions } from "../internal/options/check.ts"
export { readMillis } from "../internal/options/durations.ts"
export {
  atLeast,
  callback,
  duration,
  durationJson,
  type Field,
  field,
  flag,
  fraction,
  oneOf,
  positive,
  readBoolean,
  readNumber,
  readPositiveMillis,
  readWhole,
  string,
  whole
} from "../internal/options/fields.ts"
export { isSection, type Written } from "../internal/options/merge.ts"
export type { Inspect, PolicySettings } from "../internal/options/policy.ts"
export { decodeOptions, noSuchOption, type Problem, problem } from "../internal/options/problems.ts"
export * from "../internal/options/section.ts"
