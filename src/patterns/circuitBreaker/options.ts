import type * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Options from "../../extend/Options.ts"
import {
  type AnySchedule,
  type BackoffSettings,
  backoffOptions,
  backoffWaits,
  checkBackoff,
  readSchedule,
  type Waits
} from "../backoff.ts"

export interface WindowSettings {
  readonly calls?: number
  readonly time?: number
  readonly consecutive?: number
}

type WindowOptions =
  | { readonly calls?: number | undefined; readonly time?: Duration.Input | undefined; readonly consecutive?: never }
  | { readonly consecutive: number; readonly calls?: never; readonly time?: never }

const span = Options.duration("above 0", "finite")

const fields = {
  /** Which calls are judged. Default: the last 100, none older than 30 s. */
  window: Options.group({
    calls: Options.whole(1, 1_000_000),
    time: span,
    consecutive: Options.whole(1)
  }) as Options.Field<WindowSettings, WindowOptions>,
  /** No verdict is reached on fewer calls. Default: 10. */
  minimumCalls: Options.withDefault(Options.whole(1), 10),
  /** Opens at this share of failures. Default: 0.5. */
  failureRate: Options.withDefault(Options.fraction("above 0"), 0.5),
  /** Opens when `rate` (default 0.5) of the calls take longer than `after`. Default: off. */
  slowCall: Options.sectionOr(
    Options.group({ after: Options.required(span), rate: Options.fraction("above 0") }),
    Options.off
  ),
  /** Trial calls to admit after the wait. Default: 3. */
  probes: Options.withDefault(Options.whole(1), 3),
  /** While open, this share of calls goes through all the same, and any success closes it. Default: 0. */
  trickle: Options.withDefault(Options.fraction("from 0"), 0),
  /** It closes if no call has come for this long, once its wait is over. Default: never. */
  forgetAfter: Options.withDefault(Options.duration("above 0", "or Infinity"), Number.POSITIVE_INFINITY),
  /** How long it stays open each time. Default: 5 s, doubling to 30 s until it closes, ±20%. */
  openFor: Options.sectionOr(
    backoffOptions,
    Options.field<AnySchedule | number, AnySchedule | Duration.Input>(
      'a duration above 0, such as "5 seconds", backoff options or a Schedule',
      Options.durationJson,
      (input) => readSchedule(input) ?? Options.readPositiveMillis(input)
    )
  ),
  /** A probe that runs this long reopens the breaker. Default: the larger of 30 s and the timeout. */
  probeTimeout: Options.duration("above 0", "or Infinity"),
  /** Default: `"Closed"`. */
  initialState: Options.withDefault(Options.oneOf(["Closed", "ForcedOpen", "Disabled", "MetricsOnly"]), "Closed")
}

type Given = Options.SettingsOf<typeof fields>

export interface BreakerOptions extends Options.InputOf<typeof fields> {}

export interface BreakerSettings extends Omit<Given, "slowCall" | "openFor"> {
  readonly window: WindowSettings
  readonly slowCall: { readonly after: number; readonly rate: number } | undefined
  readonly openFor: Waits
  readonly probeTimeout: number
  /** Whether `probeTimeout` is the default, which gives way to a longer timeout of a policy that shares the breaker. */
  readonly probeFollowsTimeout: boolean
}

export const defaultOpenFor: BackoffSettings = {
  initial: 5_000,
  factor: 2,
  max: 30_000,
  jitter: "proportional",
  spread: 0.2
}

const openForWaits = (openFor: Given["openFor"] = {}): Waits => {
  if (Predicate.isNumber(openFor)) {
    const wait = Math.min(openFor, Number.MAX_SAFE_INTEGER)
    return backoffWaits({ initial: wait, max: wait, factor: 1, jitter: "none" }, defaultOpenFor)
  }
  const schedule = readSchedule(openFor)
  return schedule ? { schedule, backoff: undefined } : backoffWaits(openFor as object, defaultOpenFor)
}

export const options: Options.Section<BreakerOptions, BreakerSettings> = Options.section("circuitBreaker", fields, {
  rules: (rules) => {
    const mixed = rules.has("window.consecutive") && (rules.has("window.calls") || rules.has("window.time"))
    rules.refuse(mixed, "window", "consecutive alone, or calls, time or both")
    const noThreshold = Options.isSection(rules.at("slowCall")) && !rules.has("slowCall.after")
    rules.refuse(noThreshold, "slowCall.after", "a duration: what counts as slow")
    checkBackoff(rules, "openFor")
  },
  settings: ({ window = {}, slowCall, openFor, probeTimeout, ...rest }, { timeout }) => ({
    ...rest,
    window: Object.keys(window).length > 0 ? window : { calls: 100, time: 30_000 },
    slowCall: slowCall ? { after: Infinity, rate: 0.5, ...slowCall } : undefined,
    openFor: openForWaits(openFor),
    probeTimeout: probeTimeout ?? Math.max(30_000, Number.isFinite(timeout) ? timeout : 0),
    probeFollowsTimeout: probeTimeout === undefined
  })
})
