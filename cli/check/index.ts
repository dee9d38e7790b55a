import * as Console from "effect/Console"
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { readPositiveMillis } from "../../src/extend/Options.ts"
import { profile } from "../flags.ts"
import { asJson, asText } from "./report.ts"
import { review } from "./review.ts"

const switchFlag = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

const parameters = {
  files: Argument.String("file").pipe(
    Argument.withDescription("A policy file or a Resilience4j file. Of several, the later ones win"),
    Argument.atLeast(1)
  ),
  rps: Flag.Finite("rps").pipe(
    Flag.withDescription("Calls a second that each policy will see"),
    Flag.filter(
      (rps) => rps > 0,
      () => "a number above 0"
    ),
    Flag.optional
  ),
  latency: Flag.String("latency").pipe(
    Flag.withDescription("With --rps: how long the dependency usually takes, such as 120ms"),
    Flag.filterMap(
      (text) => Option.fromUndefinedOr(readPositiveMillis(text)),
      () => "a duration such as 120ms"
    ),
    Flag.optional
  ),
  profile,
  patterns: Flag.String("patterns").pipe(
    Flag.withDescription("A module that exports patterns of your own, whose options the file may then set. It is run"),
    Flag.atLeast(0)
  ),
  strict: switchFlag("strict", "Exit with status 1 for warnings too"),
  json: switchFlag("json", "Print policies, warnings and errors as JSON")
}

export const check: Command.Command<"check", Command.Command.Config.Infer<typeof parameters>> = Command.make(
  "check",
  parameters,
  Effect.fnUntraced(function* ({ files, rps, latency, profile, patterns, strict, json }) {
    const traffic = { rps: Option.getOrUndefined(rps), latency: Option.getOrUndefined(latency) }
    const found = yield* review(files, profile, traffic, patterns)
    yield* Console.log(json ? asJson(found) : asText(found, traffic))
    if (found.errors.length > 0 || (strict && found.warnings.length > 0)) process.exitCode = 1
  })
).pipe(
  Command.withDescription("Print each policy's settings and worst cases, and warn of what goes wrong in production")
)
