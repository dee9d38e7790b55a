import { makeTimer } from "../../internal/time/Timers.ts"
import type { RecordedCalls } from "../Scenario.ts"
import type { Chance } from "./latency.ts"
import type { Source } from "./Plan.ts"
import type { VirtualTime } from "./VirtualTime.ts"

type Arrive = (row?: RecordedCalls) => boolean

const startGenerated = (time: VirtualTime, chance: Chance, source: Source, arrive: Arrive): void => {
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

const startRecorded = (time: VirtualTime, chance: Chance, { recorded, from, until }: Source, arrive: Arrive): void => {
  const spread = (row: RecordedCalls) => {
    const { at, count = 1, over = 0 } = row
    let left = Math.floor(count) + (count % 1 > 0 && chance() < count % 1 ? 1 : 0)
    let remaining = over
    const scheduleNext = () => {
      if (left === 0) return
      // The earliest of `left` random moments, so that they come in order and none need be stored.
      if (over > 0) remaining *= (1 - chance()) ** (1 / left)
      left--
      const next = from + at + over - remaining
      if (next < until) time.set(timer, next)
    }
    const timer = makeTimer(() => arrive(row) && scheduleNext())
    scheduleNext()
  }
  const rows = (recorded?.rows ?? []).values()
  let row: RecordedCalls | undefined
  const scheduleRow = () => {
    row = rows.next().value
    if (row && from + row.at < until) time.set(rowTimer, from + row.at)
  }
  const rowTimer = makeTimer(() => {
    spread(row as RecordedCalls)
    scheduleRow()
  })
  scheduleRow()
}

/** Calls `arrive` at each of a source's arrivals, one timer at a time, until it returns false. */
export const startArrivals = (time: VirtualTime, chance: Chance, source: Source, arrive: Arrive): void => {
  startGenerated(time, chance, source, arrive)
  startRecorded(time, chance, source, arrive)
}
