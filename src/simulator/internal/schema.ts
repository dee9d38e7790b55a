// Checks a scenario field by field, from code and files alike, and turns its durations into milliseconds.
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { priorities } from "../../internal/caller.ts"
import * as F from "../../internal/options/fields.ts"
import { isSection } from "../../internal/options/merge.ts"
import { decodeOptions, type Problem, problem } from "../../internal/options/problems.ts"
import { sectionOr } from "../../internal/options/section.ts"
import { describeRecording, readRecording } from "./Recording.ts"
import { lacksUnit, readTime } from "./readTime.ts"

export const limits = {
  calls: 20_000_000,
  attempts: 60_000_000,
  /** Each is a fiber or two, so this is what bounds memory. */
  openCalls: 200_000,
  clients: 10_000,
  /** Of workers, and of the queue. */
  pool: 1_000_000,
  /** Of faults, of replicas, and of sources of load. */
  listLength: 100,
  steps: 10_000,
  duration: 31 * 86_400_000
} as const

const optional = Schema.optional
const Struct = Schema.Struct

const between = (min: number, max: number) =>
  F.field(`a number from ${min} to ${max}`, false, (input) => {
    const value = F.readNumber(input)
    return value >= min && value <= max ? value : undefined
  })

const time = (min: number, words: string) =>
  F.field(
    (input) =>
      lacksUnit(input)
        ? `a duration with its unit, such as ${input}s or ${input}ms`
        : `a duration from ${words} to 31 days, such as "2 seconds"`,
    false,
    (input) => {
      const millis = readTime(input) ?? Number.NaN
      return millis >= min && millis <= limits.duration ? millis : undefined
    }
  )

const moment = time(0, "0")
const span = time(0.001, "a microsecond")
const share = F.fraction("from 0")
const factor = between(0.001, 1_000_000)
const text = (maxLength: number) =>
  F.field(`one line of text, of at most ${maxLength} characters`, false, (input) =>
    typeof input === "string" && input.length <= maxLength && !/\p{Cc}/u.test(input) ? input : undefined
  )

const latency = sectionOr(
  Struct({
    distribution: optional(F.oneOf(["lognormal", "constant", "uniform", "exponential", "pareto"])),
    mean: span,
    p99: optional(span)
  }),
  span
)

/** The conditions that a source of load can also have for itself. */
const troubles = {
  failures: optional(
    Struct({ rate: share, status: optional(F.whole(400, 599)), after: optional(span), retryAfter: optional(moment) })
  ),
  hangs: optional(share),
  quota: optional(
    Struct({ limit: F.whole(1), per: optional(span), burst: optional(F.whole(1)), retryAfter: optional(F.flag) })
  )
}

const conditions = {
  workers: optional(F.whole(1, limits.pool)),
  queue: optional(F.whole(0, limits.pool)),
  whenBusy: optional(F.oneOf(["queue", "share"])),
  thrash: optional(between(0, 100)),
  latency: optional(latency),
  network: optional(moment),
  slowdown: optional(factor),
  tail: optional(Struct({ rate: share, factor })),
  ...troubles,
  down: optional(F.flag),
  cancels: optional(F.flag)
}

const during = { from: optional(moment), until: optional(moment) }

const Fault = Struct({ ...during, ...conditions, replicas: optional(Schema.Array(F.whole(0))) })

const Load = Struct({
  ...during,
  name: optional(text(100)),
  rate: optional(F.positive),
  endRate: optional(between(0, limits.calls)),
  shares: optional(Schema.Array(between(0, 1_000_000))),
  ...troubles,
  recorded: optional(F.field(describeRecording, false, readRecording)),
  arrivals: optional(F.oneOf(["poisson", "even"])),
  burst: optional(F.whole(1, limits.openCalls)),
  slowdown: optional(factor),
  patience: optional(span),
  tenant: optional(text(100)),
  priority: optional(F.oneOf(priorities)),
  key: optional(text(100)),
  cost: optional(F.positive)
})

const Scenario = Struct({
  name: optional(text(100)),
  description: optional(text(1000)),
  duration: time(1, "a millisecond"),
  warmUp: optional(moment),
  clients: optional(F.whole(1, limits.clients)),
  clockSkew: optional(moment),
  dependency: Struct({ ...conditions, latency }),
  replicas: Schema.Array(Struct(conditions)),
  load: Schema.Array(Load),
  faults: optional(Schema.Array(Fault)),
  step: optional(span)
})

export type Decoded = typeof Scenario.Type
export type DecodedFault = typeof Fault.Type
export type DecodedLoad = typeof Load.Type

export const decode = (written: unknown): Result.Result<Decoded, ReadonlyArray<Problem>> => {
  if (!isSection(written)) return Result.fail([problem("the scenario", written, "duration, dependency and load")])
  const { load, replicas = 1 } = written
  const count = F.readWhole(replicas, 1, limits.listLength)
  if (count === undefined && !(Array.isArray(replicas) && replicas.length > 0)) {
    const allowed = `a whole number from 1 to ${limits.listLength}, or a list with the conditions of each`
    return Result.fail([problem("replicas", replicas, allowed)])
  }
  const listed = {
    ...written,
    ...(isSection(load) && { load: [load] }),
    replicas: count === undefined ? replicas : Array.from({ length: count }, () => ({}))
  }
  // Before decoding, which would list a problem for each of a million entries.
  const tooLong = ["load", "faults", "replicas"].flatMap((name) => {
    const list = fieldOf(listed, name)
    const allowed = `at most ${limits.listLength}`
    return Array.isArray(list) && list.length > limits.listLength
      ? [problem(`${name}.length`, list.length, allowed)]
      : []
  })
  return tooLong.length > 0 ? Result.fail(tooLong) : decodeOptions(Scenario, listed)
}
