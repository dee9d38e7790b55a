// What the command was asked, in words.
import type { Scenario } from "../../src/simulator/index.ts"
import type { Request } from "./flags.ts"
import { normalTraffic } from "./report/settings.ts"
import type { Replay } from "./trace/replay.ts"

const givenScale = ({ scale: { rate, ...scale } }: Request) =>
  Object.entries({ rps: rate, ...scale }).flatMap(([flag, value]) => (value === undefined ? [] : `${flag} ${value}`))

const callsOf = ({ notIdempotent }: Request) => (notIdempotent ? "calls that are not idempotent" : "idempotent calls")

/** For the terminal. */
export const summaryOf = (request: Request, replay: Replay | undefined): ReadonlyArray<string> => {
  const { files, seed, profiles } = request
  const parts = [files.join(" + "), ...profiles.map((name) => `profile ${name}`), `seed ${seed}`, callsOf(request)]
  return [[...parts, ...givenScale(request)].join(", "), ...(replay ? [replay.summary] : [])]
}

const trafficOf = (scenarios: ReadonlyArray<Scenario>, replay: Replay | undefined) => {
  const groups = [...Map.groupBy(scenarios, (scenario) => normalTraffic(scenario, replay))]
  const each = groups.map(([text, own]) =>
    groups.length === 1 ? text : `${own.map(({ name }) => name).join(", ")}: ${text}`
  )
  return each.join(". ")
}

/** For the report. */
export const factsOf = (
  request: Request,
  profiles: ReadonlyArray<string>,
  replay: Replay | undefined,
  scenarios: ReadonlyArray<Scenario>
): ReadonlyArray<readonly [string, string]> =>
  Object.entries({
    Policies: request.files.join(" + "),
    Against: request.against ?? "",
    Profiles: profiles.join(", "),
    Trace: replay?.summary ?? "",
    Traffic: trafficOf(scenarios, replay),
    Calls: request.notIdempotent ? "not idempotent, so not safe to send twice" : "idempotent, so safe to send twice",
    Seed: String(request.seed)
  }).filter(([, value]) => value !== "")
