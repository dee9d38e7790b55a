// The one description of the options, for code and files alike. Decoding turns durations into milliseconds and
// fills in nothing: `defaults.ts` has the defaults, and `conflicts.ts` the rules that span options.
import type * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { jitters } from "../../../schedules/Backoff.ts"
import type { Outcome } from "../../Outcome.ts"
import * as F from "./fields.ts"
import { isSection } from "./merge.ts"
import { otherMember } from "./problems.ts"

// Not destructured: that would make a bundler keep the whole of Schema, some 200 kB.
const optional = Schema.optionalKey
const Struct = Schema.Struct

export type Inspector<Result> = (exit: Exit.Exit<unknown, unknown>) => Result | undefined
export type AnySchedule = Schedule.Schedule<unknown>

const span = F.duration("above 0", "finite")
const timeLimit = F.duration("above 0", "or Infinity")
const wait = F.duration("of 0 or more", "or Infinity")

const readSchedule = (input: unknown): AnySchedule | undefined =>
  Schedule.isSchedule(input) ? (input as AnySchedule) : undefined

/** A section, or a single value in its place. Only the one that the input resembles reports problems. */
export const sectionOr = <Section, A>(section: F.Field<Section>, value: F.Field<A>): F.Field<Section | A> =>
  Schema.Union([
    section,
    Schema.Unknown.check(Schema.makeFilter((input) => !isSection(input) || otherMember)).pipe(Schema.decodeTo(value))
  ])

const off = F.field("a section of options, or false", { const: false }, (input) =>
  F.readBoolean(input) === false ? (false as const) : undefined
)

const Backoff = Struct({
  initial: optional(F.duration("of 0 or more", "finite")),
  factor: optional(F.atLeast(1)),
  max: optional(wait),
  jitter: optional(F.oneOf(jitters)),
  spread: optional(F.fraction("from 0"))
})

const Retry = Struct({
  maxAttempts: optional(F.whole(1)),
  backoff: optional(Backoff),
  schedule: optional(F.field("a Schedule", false, readSchedule)),
  when: optional(F.callback<Inspector<boolean>>("a function from the Exit to a boolean")),
  maxRetryAfter: optional(wait)
})

const Budget = Struct({ ratio: optional(F.fraction("from 0")), reserve: optional(F.whole(0)) })

const CircuitBreaker = Struct({
  window: optional(
    Struct({ calls: optional(F.whole(1, 1_000_000)), time: optional(span), consecutive: optional(F.whole(1)) })
  ),
  minimumCalls: optional(F.whole(1)),
  failureRate: optional(F.fraction("above 0")),
  slowCall: optional(sectionOr(Struct({ after: optional(span), rate: optional(F.fraction("above 0")) }), off)),
  probes: optional(F.whole(1)),
  openFor: optional(
    sectionOr(
      Backoff,
      F.field(
        'a duration above 0, such as "5 seconds", backoff options or a Schedule',
        F.durationJson,
        (input) => readSchedule(input) ?? F.readPositiveMillis(input)
      )
    )
  ),
  probeTimeout: optional(timeLimit),
  initialState: optional(F.oneOf(["Closed", "ForcedOpen", "Disabled", "MetricsOnly"]))
})

const Bulkhead = Struct({
  maxConcurrent: optional(
    F.field(
      'a whole number of 1 or more, or "adaptive"',
      { anyOf: [{ type: "integer", minimum: 1 }, { const: "adaptive" }] },
      (input) => (input === "adaptive" ? input : F.readWhole(input, 1))
    )
  ),
  minLimit: optional(F.whole(1)),
  initialLimit: optional(F.whole(1)),
  maxLimit: optional(F.whole(1)),
  maxWait: optional(wait),
  maxQueue: optional(F.whole(0)),
  queue: optional(F.oneOf(["fifo", "adaptive"])),
  maxPerTenant: optional(F.whole(1)),
  tenants: optional(
    Schema.Record(Schema.String, Struct({ weight: optional(F.positive), maxConcurrent: optional(F.whole(1)) }))
  )
})

const Hedge = Struct({ after: optional(span), maxHedges: optional(F.whole(1, 10)) })

const Throttle = Struct({ factor: optional(F.atLeast(1.1)), window: optional(span) })

const rate = { limit: optional(F.positive), per: optional(span), burst: optional(F.positive) }

const RateLimit = Struct({
  ...rate,
  maxWait: optional(wait),
  maxQueue: optional(F.whole(0)),
  also: optional(Schema.Record(Schema.String, Struct({ ...rate, acrossKeys: optional(F.flag) })))
})

const readExpected = (input: unknown): ReadonlyArray<string> | ((error: unknown) => boolean) | undefined => {
  if (typeof input === "function") return input as (error: unknown) => boolean
  if (typeof input === "string") return input.split(",").flatMap((tag) => tag.trim() || [])
  return Array.isArray(input) && input.every(Predicate.isString) ? input : undefined
}

export const Options = Struct({
  idempotent: optional(F.field("true or false", false, (input) => (typeof input === "boolean" ? input : undefined))),
  timeout: optional(
    F.field(
      'a duration above 0, such as "2 seconds", or false',
      { anyOf: [F.durationJson, { const: false }] },
      (input) => (F.readBoolean(input) === false ? (false as const) : F.readPositiveMillis(input))
    )
  ),
  deadline: optional(timeLimit),
  retry: optional(Retry),
  hedge: optional(sectionOr(Hedge, off)),
  throttle: optional(sectionOr(Throttle, off)),
  budget: optional(sectionOr(Budget, off)),
  circuitBreaker: optional(CircuitBreaker),
  bulkhead: optional(Bulkhead),
  rateLimit: optional(RateLimit),
  expected: optional(
    F.field("a list of error tags, or a predicate", { type: "array", items: { type: "string" } }, readExpected)
  ),
  classify: optional(F.callback<Inspector<Outcome>>("a function from the Exit to an outcome")),
  order: optional(F.oneOf(["retry-inside", "retry-outside"])),
  maxKeys: optional(F.whole(1))
})

export type Decoded = typeof Options.Type
