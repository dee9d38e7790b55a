/** `effect-resilience simulate`: puts the policies of a file through scenarios, beside a timeout alone. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Console from "effect/Console"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import type { PolicyFile } from "../../layers/config/index.ts"
import { type Comparison, compare } from "./compare.ts"
import { flags } from "./flags.ts"
import { chooseLineUps } from "./lineUps.ts"
import { loadPolicies } from "./policies.ts"
import { makeProgress } from "./progress.ts"
import { renderReport } from "./report.ts"
import { checkReportFile, writeReportFile } from "./reportFile.ts"
import { chooseScenarios } from "./scenarios.ts"
import { printable, renderTable } from "./table.ts"

type Request = Command.Command.Config.Infer<typeof flags>

const loadFile = Effect.fnUntraced(function* (paths: PolicyFile.Paths, profiles: ReadonlyArray<string>) {
  const file = yield* loadPolicies(paths, profiles)
  for (const warning of file.warnings) yield* Console.error(`warning: ${printable(warning)}`)
  return file
})

const toJson = ({ runs, ...about }: Comparison) => ({
  ...about,
  results: Object.fromEntries(runs.map(({ role, result }) => [role, result]))
})

const summaryOf = ({ files, seed, notIdempotent, scale: { rate, ...scale } }: Request) => {
  const given = Object.entries({ rps: rate, ...scale }).filter(([, value]) => value !== undefined)
  const calls = notIdempotent ? "calls that are not idempotent" : "idempotent calls"
  return [files.join(" + "), `seed ${seed}`, calls, ...given.map((entry) => entry.join(" "))].join(", ")
}

const handle = Effect.fnUntraced(function* (request: Request) {
  const { seed, html, profiles } = request
  const idempotent = !request.notIdempotent
  const file = yield* loadFile(request.files as PolicyFile.Paths, profiles)
  const against = request.against === undefined ? undefined : yield* loadFile(request.against, profiles)
  const lineUps = yield* chooseLineUps(file, request.policies, against)
  const scenarios = yield* chooseScenarios(request.scenarios, request.scale)
  const inputs = [request.files, request.against ?? [], request.scenarios].flat()
  if (html !== undefined) yield* checkReportFile(html, inputs)

  const comparisons = yield* makeProgress(process.stderr).pipe(
    Effect.flatMap((show) =>
      compare({ lineUps, scenarios, seed, idempotent }, (share, doing) => show(share, printable(doing)))
    ),
    Effect.scoped,
    // The environment's overrides are in the policies already. They go by name, so they would reach the baseline too.
    Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromUnknown({}))
  )

  const summary = summaryOf(request)
  yield* Console.log(
    request.json
      ? JSON.stringify({ seed, idempotent, runs: comparisons.map(toJson) })
      : renderTable(comparisons, summary)
  )
  if (html === undefined) return
  yield* writeReportFile(html, renderReport(comparisons, summary))
  yield* Console.error(`Wrote ${html}`)
})

export const simulate: Command.Command<"simulate", Request, Record<never, never>, Error> = Command.make(
  "simulate",
  flags,
  handle
).pipe(Command.withDescription("Rehearse failures against the policies of a file, in virtual time"))
