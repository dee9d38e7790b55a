import * as Flag from "effect/cli/Flag"

export const profile: Flag.Flag<Array<string>> = Flag.String("profile").pipe(
  Flag.withDescription("A profile to switch on. Repeat it, or use commas, for several"),
  Flag.atLeast(0),
  Flag.map((lists) => lists.flatMap((list) => list.split(",").flatMap((name) => name.trim() || [])))
)
