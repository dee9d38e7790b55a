import * as Options from "../../extend/Options.ts"

export const mainLimit = "main"

const rate = {
  /** At most this much cost starts in any span of `per`. A call costs 1 unless it says otherwise. */
  limit: Options.required(Options.positive),
  per: Options.required(Options.duration("above 0", "finite")),
  /** Makes it a token bucket of this size, refilled at `limit` per `per`. */
  burst: Options.positive
}

const fields = {
  ...rate,
  /** How long a call may wait for room. Default: not at all. */
  maxWait: Options.withDefault(Options.duration("of 0 or more", "or Infinity"), 0),
  /** How many calls may wait, per key. Default: 10,000. */
  maxQueue: Options.withDefault(Options.whole(0), 10_000),
  /** Further limits, by name. A call is charged to all or to none. `acrossKeys` makes one count every key together. */
  also: Options.named(Options.group({ ...rate, acrossKeys: Options.flag }))
}

export interface RateLimiterOptions extends Options.InputOf<typeof fields> {}

export interface LimitSettings extends Options.SettingsOf<typeof rate> {
  readonly name: string
  readonly acrossKeys: boolean
}

export interface RateLimitSettings {
  /** The main limit comes first. */
  readonly limits: ReadonlyArray<LimitSettings>
  readonly maxWait: number
  readonly maxQueue: number
}

export const options: Options.Section<RateLimiterOptions, RateLimitSettings> = Options.section("rateLimit", fields, {
  rules: (rules) => {
    const also = rules.at("also")
    rules.refuse(rules.has(`also.${mainLimit}`), `also.${mainLimit}`, "any other name")
    for (const [name, given] of Object.entries(Options.isSection(also) ? also : {})) {
      if (Options.isSection(given)) rules.require(rate, given, `also.${name}.`)
    }
  },
  settings: ({ also = {}, maxWait, maxQueue, ...main }) => ({
    limits: [[mainLimit, main] as const, ...Object.entries(also)].map(
      // The rules have made sure of `limit` and `per`.
      ([name, given]) => ({ name, burst: undefined, acrossKeys: false, ...given }) as LimitSettings
    ),
    maxWait,
    maxQueue
  })
})
