/** `effect-resilience simulate`: puts the policies of a file through scenarios, beside a timeout alone. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Console from "effect/Console"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import type { PolicyFile } from "../../layers/config/index.ts"
import { factsOf, summaryOf } from "./about.ts"
import { BadRequest } from "./BadRequest.ts"
import { type Comparison, compare } from "./compare.ts"
import { flags, type Request } from "./flags.ts"
import { chooseLineUps } from "./lineUps.ts"
import { notesOf } from "./notes.ts"
import { loadPolicies } from "./policies.ts"
import { makeProgress } from "./progress.ts"
import { checkReportFile, writeReportFile } from "./report/file.ts"
import { renderReport } from "./report/page.ts"
import { chooseScenarios } from "./scenarios.ts"
import { printable, renderTable } from "./table.ts"
import { readTrace } from "./trace/read.ts"
import { makeReplay } from "./trace/replay.ts"
import { verdictOf } from "./verdict.ts"

const loadReplay = Effect.fnUntraced(function* ({
  traffic: { path, columns, dates, from, scale },
  scale: { duration, rate }
}: Request) {
  if (path !== undefined)
    return yield* makeReplay(yield* readTrace(path, { columns, dates }), { from, duration, scale, rate })
  if ((columns[0] ?? dates ?? from ?? scale) === undefined) return undefined
  return yield* new BadRequest({
    message: "--column, --dates, --from and --scale apply to a trace. Give one with --traffic."
  })
})

const toJson = (comparison: Comparison) => ({
  policy: comparison.policy,
  scenario: comparison.scenario,
  description: comparison.description,
  better: verdictOf(comparison).better.map(({ role }) => role),
  notes: notesOf(comparison),
  results: Object.fromEntries(comparison.runs.map(({ role, result }) => [role, result]))
})

const handle = Effect.fnUntraced(function* (request: Request) {
  const { seed, html, profiles } = request
  const idempotent = !request.notIdempotent
  const file = yield* loadPolicies(request.files as PolicyFile.Paths, profiles)
  const against = request.against === undefined ? undefined : yield* loadPolicies(request.against, profiles)
  const lineUps = yield* chooseLineUps(file, request.policies, against)
  const inputs = [request.files, request.against ?? [], request.scenarios, request.traffic.path ?? []].flat()
  if (html !== undefined) yield* checkReportFile(html, inputs)
  const replay = yield* loadReplay(request)
  const warnings = [...new Set([file, against, replay].flatMap((source) => source?.warnings ?? []))]
  for (const warning of warnings) yield* Console.error(`warning: ${printable(warning)}`)
  const scenarios = yield* chooseScenarios(request.scenarios, request.scale, replay)

  const comparisons = yield* makeProgress(process.stderr).pipe(
    Effect.flatMap((show) =>
      compare({ lineUps, scenarios, seed, idempotent }, (share, doing) => show(share, printable(doing)))
    ),
    Effect.scoped,
    // The environment's overrides are in the policies already. They go by name, so they would reach the baseline too.
    Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromUnknown({}))
  )

  yield* Console.log(
    request.json
      ? JSON.stringify({ seed, idempotent, traffic: replay?.summary, runs: comparisons.map(toJson) })
      : renderTable(comparisons, summaryOf(request, replay))
  )
  if (html === undefined) return
  const facts = factsOf(request, file.profiles, replay, scenarios)
  yield* writeReportFile(html, renderReport(comparisons, { facts, warnings, replay }))
  yield* Console.error(`Wrote ${html}`)
})

export const simulate: Command.Command<"simulate", Request, Record<never, never>, Error> = Command.make(
  "simulate",
  flags,
  handle
).pipe(Command.withDescription("Rehearse failures against the policies of a file, in virtual time"))
