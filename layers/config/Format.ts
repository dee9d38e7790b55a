import type { Written } from "../../src/extend/Options.ts"
import type { Target } from "./Target.ts"

/** The part of a file that is in one format, read and checked. */
export interface Format {
  /** The policies that it names. */
  readonly names: ReadonlyArray<string>
  /** Names that show what it holds for the policies that it does not name: "default", above all. */
  readonly otherNames: ReadonlyArray<string>
  readonly overridesFor: (name: string, target: Target) => Written
  /** The file and key that an option of a policy comes from, if it comes from here. */
  readonly originOf: (name: string, option: string) => string | undefined
}

export const maxPolicies = 1_000
