import * as Options from "../../extend/Options.ts"

const fields = {
  /** `"adaptive"` finds the limit from latency and timeouts. Default: 25. */
  maxConcurrent: Options.withDefault(
    Options.field<number | "adaptive">(
      'a whole number of 1 or more, or "adaptive"',
      { anyOf: [{ type: "integer", minimum: 1 }, { const: "adaptive" }] },
      (input) => (input === "adaptive" ? input : Options.readWhole(input, 1))
    ),
    25
  ),
  /** Bounds for an adaptive limit. Below 1, attempts are spaced out. Defaults: 0, 1,000 and 10,000. */
  minLimit: Options.withDefault(Options.whole(0), 0),
  initialLimit: Options.whole(1),
  maxLimit: Options.whole(1),
  /** How long a call may wait for a permit. Default: not at all; if adaptive, three timeouts, or 7.5 s. */
  maxWait: Options.duration("of 0 or more", "or Infinity"),
  /** How many calls may wait. Default: 100; if adaptive, 10,000. */
  maxQueue: Options.whole(0),
  /** Under a lasting backlog, `"adaptive"` serves the newest first and keeps waits short. Default: as the limit is. */
  queue: Options.oneOf(["fifo", "adaptive"]),
  /** The most permits that one tenant may hold, even if others are free. Default: no cap. */
  maxPerTenant: Options.withDefault(Options.whole(1), Number.POSITIVE_INFINITY),
  /** A tenant's share of the time is in proportion to its `weight`, 1 by default. `maxConcurrent` is its own cap. */
  tenants: Options.named(Options.group({ weight: Options.positive, maxConcurrent: Options.whole(1) }))
}

export interface BulkheadOptions extends Options.InputOf<typeof fields> {}

export interface AdaptiveSettings {
  readonly minLimit: number
  readonly initialLimit: number
  readonly maxLimit: number
  /** The policy's, or what stands in for it. */
  readonly timeout: number
  readonly timed: boolean
  /** Whether calls may wait. */
  readonly queues: boolean
}

export interface BulkheadSettings {
  /** For an adaptive limit, the most that it can reach. */
  readonly maxConcurrent: number
  readonly adaptive: AdaptiveSettings | undefined
  readonly maxWait: number
  readonly maxQueue: number
  readonly queue: "fifo" | "adaptive"
  readonly maxPerTenant: number
  readonly tenants: ReadonlyMap<string, { readonly weight?: number; readonly maxConcurrent?: number }>
}

/** For a bulkhead whose calls have no timeout. */
const assumedTimeout = 2_500

const adaptiveSettings = (
  { minLimit, initialLimit, maxLimit }: Options.SettingsOf<typeof fields>,
  timing: Pick<AdaptiveSettings, "timeout" | "timed" | "queues">
): AdaptiveSettings => {
  const max = maxLimit ?? Math.max(10_000, minLimit, initialLimit ?? 0)
  return {
    ...timing,
    minLimit,
    maxLimit: max,
    initialLimit: initialLimit ?? Math.min(max, Math.max(minLimit, 1_000))
  }
}

export const options: Options.Section<BulkheadOptions, BulkheadSettings> = Options.section("bulkhead", fields, {
  rules: (rules) => {
    const bound = (name: string): number => Options.readNumber(rules.at(`${name}Limit`))
    rules.refuse(bound("max") < bound("min"), "maxLimit", "a number no lower than minLimit")
    const outside = bound("initial") < bound("min") || bound("initial") > bound("max")
    rules.refuse(outside, "initialLimit", "a number from minLimit to maxLimit")
  },
  settings: (given, policy) => {
    const { maxConcurrent } = given
    const isAdaptive = maxConcurrent === "adaptive"
    const timed = Number.isFinite(policy.timeout)
    const timeout = timed ? policy.timeout : assumedTimeout
    // An adaptive limit holds calls back while it measures, which takes a few answers of up to a timeout each.
    const maxWait = given.maxWait ?? (isAdaptive ? 3 * timeout : 0)
    const maxQueue = given.maxQueue ?? (isAdaptive ? 10_000 : 100)
    const adaptive = isAdaptive
      ? adaptiveSettings(given, { timeout, timed, queues: maxWait > 0 && maxQueue > 0 })
      : undefined
    return {
      maxConcurrent: adaptive?.maxLimit ?? (maxConcurrent as number),
      adaptive,
      maxWait,
      maxQueue,
      queue: given.queue ?? (adaptive ? "adaptive" : "fifo"),
      maxPerTenant: given.maxPerTenant,
      tenants: new Map(Object.entries(given.tenants ?? {}))
    }
  }
})
