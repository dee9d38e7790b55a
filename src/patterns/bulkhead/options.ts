import * as Options from "../../extend/Options.ts"

const fields = {
  /** `"adaptive"` finds the limit from latency, timeouts and overload. Default: 25. */
  maxConcurrent: Options.withDefault(
    Options.field<number | "adaptive">(
      'a whole number of 1 or more, or "adaptive"',
      { anyOf: [{ type: "integer", minimum: 1 }, { const: "adaptive" }] },
      (input) => (input === "adaptive" ? input : Options.readWhole(input, 1))
    ),
    25
  ),
  /** Bounds for an adaptive limit. Defaults: 1, 1,000 and 10,000. */
  minLimit: Options.withDefault(Options.whole(1), 1),
  initialLimit: Options.whole(1),
  maxLimit: Options.whole(1),
  /** How long a call may wait for a permit. Default: not at all; if adaptive, the timeout, up to 5 s. */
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
  /** The bulkhead's `maxWait`. */
  readonly patience: number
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

const adaptiveSettings = (
  { minLimit, initialLimit, maxLimit }: Options.SettingsOf<typeof fields>,
  patience: number
): AdaptiveSettings => {
  const max = maxLimit ?? Math.max(10_000, minLimit, initialLimit ?? 0)
  return { patience, minLimit, maxLimit: max, initialLimit: initialLimit ?? Math.min(max, Math.max(minLimit, 1_000)) }
}

export const options: Options.Section<BulkheadOptions, BulkheadSettings> = Options.section("bulkhead", fields, {
  rules: (rules) => {
    const bound = (name: string): number => Options.readNumber(rules.at(`${name}Limit`))
    rules.refuse(bound("max") < bound("min"), "maxLimit", "a number no lower than minLimit")
    const outside = bound("initial") < bound("min") || bound("initial") > bound("max")
    rules.refuse(outside, "initialLimit", "a number from minLimit to maxLimit")
  },
  settings: (given, { timeout }) => {
    const { maxConcurrent } = given
    // An adaptive limit is sometimes too low for a moment. The queue keeps that from refusing healthy traffic.
    const maxWait = given.maxWait ?? (maxConcurrent === "adaptive" ? Math.min(timeout, 5_000) : 0)
    const adaptive = maxConcurrent === "adaptive" ? adaptiveSettings(given, maxWait) : undefined
    return {
      maxConcurrent: adaptive?.maxLimit ?? (maxConcurrent as number),
      adaptive,
      maxWait,
      maxQueue: given.maxQueue ?? (adaptive ? 10_000 : 100),
      queue: given.queue ?? (adaptive ? "adaptive" : "fifo"),
      maxPerTenant: given.maxPerTenant,
      tenants: new Map(Object.entries(given.tenants ?? {}))
    }
  }
})
