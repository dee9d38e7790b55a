import * as Argument from "effect/cli/Argument"
import type * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Option from "effect/Option"
import { Scenarios } from "../../src/simulator/index.ts"
import { profile } from "../flags.ts"
import { type DateOrder, dateOrders } from "./trace/Column.ts"
import { roles } from "./trace/columns.ts"

type Text = Flag.Flag<string | undefined>
type Amount = Flag.Flag<number | undefined>

const optional = <A>(flag: Flag.Flag<A>, metavar: string, description: string): Flag.Flag<A | undefined> =>
  flag.pipe(
    Flag.withMetavar(metavar),
    Flag.withDescription(description),
    Flag.optional,
    Flag.map(Option.getOrUndefined)
  )

const repeated = (name: string, metavar: string, description: string) =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.atLeast(0))

const toggle = (name: string, description: string) =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

export const flags: {
  readonly files: Argument.Argument<ReadonlyArray<string>>
  readonly policies: Flag.Flag<ReadonlyArray<string>>
  readonly scenarios: Flag.Flag<ReadonlyArray<string>>
  readonly seed: Flag.Flag<number>
  readonly against: Text
  readonly json: Flag.Flag<boolean>
  readonly html: Text
  readonly notIdempotent: Flag.Flag<boolean>
  readonly profiles: typeof profile
  readonly traffic: Record<"path" | "from", Text> & {
    readonly scale: Amount
    readonly columns: Flag.Flag<ReadonlyArray<string>>
    readonly dates: Flag.Flag<DateOrder | undefined>
  }
  readonly scale: Record<"latency" | "p99" | "distribution" | "duration", Text> &
    Record<"rate" | "workers" | "clients", Amount>
} = {
  files: Argument.String("file").pipe(
    Argument.withDescription("Any file that check takes. Of several, the later ones win"),
    Argument.atLeast(1)
  ),
  policies: repeated("policy", "NAME", "A policy of the file. May be repeated. Default: each of them"),
  scenarios: repeated(
    "scenario",
    "NAME|FILE",
    `A scenario file, or one of ${Object.keys(Scenarios.all).join(", ")}. May be repeated. Default: every built-in one, or with --traffic, healthy`
  ),
  seed: Flag.Int("seed").pipe(
    Flag.withMetavar("N"),
    Flag.withDescription("The same seed gives the same result"),
    Flag.withDefault(1)
  ),
  against: optional(Flag.String("against"), "FILE", "Another policy file to compare with"),
  json: toggle("json", "Print every result as JSON, in place of the table"),
  html: optional(Flag.String("html"), "OUT", "Write a report with plots over time to this file"),
  notIdempotent: toggle("not-idempotent", "Treat the calls as writes, which are not safe to send twice"),
  profiles: profile,
  traffic: {
    path: optional(Flag.String("traffic"), "TRACE", "Replay recorded traffic: CSV, JSON Lines or an access log"),
    from: optional(Flag.String("from"), "TIME", "Where in the trace to start, such as 2h or 2024-01-31T14:00"),
    scale: optional(Flag.Finite("scale"), "N", "Multiplies the trace's load"),
    columns: repeated("column", "ROLE=NAME", `The trace's column for one of ${roles.join(", ")}. May be repeated`),
    dates: optional(
      Flag.Literals("dates", dateOrders),
      "dmy|mdy",
      "Whether the trace's dates have the day or the month first"
    )
  },
  scale: {
    rate: optional(
      Flag.withAlias(Flag.Finite("rps"), "rate"),
      "N",
      "Calls per second in normal times. Default: 200, or the trace's"
    ),
    latency: optional(Flag.String("latency"), "TIME", "The dependency's mean latency. Default: 50ms"),
    p99: optional(Flag.String("p99"), "TIME", "Its 99th percentile. Default: 2.5 times the mean"),
    distribution: optional(
      Flag.String("distribution"),
      "NAME",
      "Of its latency: lognormal (the default), constant, uniform, exponential or pareto"
    ),
    workers: optional(Flag.Int("workers"), "N", "How many calls it works on at once. Default: 3 times what is needed"),
    duration: optional(Flag.String("duration"), "TIME", "How long each scenario lasts. Default: 90s, or the trace's"),
    clients: optional(Flag.Int("clients"), "N", "Client processes that share the load. Default: 1, and more for herd")
  }
}

export type Request = Command.Command.Config.Infer<typeof flags>
