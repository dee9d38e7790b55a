import { makeTimer } from "../../internal/time/Timers.ts"
import type { Chance } from "./latency.ts"
import type { Source } from "./Plan.ts"
import type { VirtualTime } from "./VirtualTime.ts"

/** Calls `arrive` at each of a source's arrivals, one timer at a time, until it returns false. */
export const startArrivals = (time: VirtualTime, chance: Chance, source: Source, arrive: () => boolean): void => {
  const { from, until, rate, even } = source
  let burstLeft = source.burst
  let spacings = 0
  const scheduleNext = () => {
    if (burstLeft-- > 0) return time.set(timer, from)
    // Counted in mean spacings from the start, so that even arrivals gather no rounding error.
    if (!even) spacings -= Math.log(1 - chance())
    const at = from + (spacings * 1000) / rate
    if (even) spacings++
    if (at < until) time.set(timer, at)
  }
  const timer = makeTimer(() => arrive() && scheduleNext())
  scheduleNext()
}
