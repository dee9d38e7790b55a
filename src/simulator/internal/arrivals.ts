import { makeTimer } from "../../internal/time/Timers.ts"
import type { Chance } from "./latency.ts"
import type { Source } from "./Plan.ts"
import type { VirtualTime } from "./VirtualTime.ts"

/** Calls `arrive` at each of a source's arrivals, one timer at a time, until it returns false. */
export const startArrivals = (time: VirtualTime, chance: Chance, source: Source, arrive: () => boolean): void => {
  const { from, until, rate, endRate, even } = source
  const slope = endRate === rate ? 0 : (1000 * (endRate - rate)) / (until - from)
  let burstLeft = source.burst
  let spacings = 0
  const scheduleNext = () => {
    if (burstLeft-- > 0) return time.set(timer, from)
    // Counted in mean spacings from the start, so that even arrivals gather no rounding error.
    if (!even) spacings -= Math.log(1 - chance())
    // The rate at that arrival, and so the mean rate until then. Past the end of a falling ramp it is NaN.
    const reached = slope === 0 ? rate : Math.sqrt(rate ** 2 + 2 * slope * spacings)
    const at = from + (spacings * 2000) / (rate + reached)
    if (even) spacings++
    if (at < until) time.set(timer, at)
  }
  const timer = makeTimer(() => arrive() && scheduleNext())
  scheduleNext()
}
