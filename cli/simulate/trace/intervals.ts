// Tells a count for each interval from a row for each request, which give very different loads.
import type { Choices } from "./columns.ts"

/** Columns that hold the counts in exported metrics, but may hold anything in a list of requests. */
const vagueNames = /^(value|sum|total|n|rate)$/i

/** How far a scraper's or an exporter's times may stray from their interval. */
const tolerance = 0.05

/** The usual gap between distinct times, and whether the others are multiples of it, as when intervals are missing. */
const spacingOf = (times: Float64Array) => {
  const gaps = times
    .subarray(1)
    .map((time, index) => time - (times[index] as number))
    .filter((gap) => gap > 0)
    .sort()
  // A low quantile, since many exports leave out the intervals in which nothing came.
  const usual = gaps[Math.floor((gaps.length - 1) / 10)]
  if (usual === undefined) return undefined
  const near = gaps.filter((gap) => gap < usual * 1.5)
  const interval = near[Math.floor(near.length / 2)] as number
  const strays = gaps.filter((gap) => Math.abs(gap / interval - Math.round(gap / interval)) > tolerance).length
  return { interval, isRegular: strays <= gaps.length / 10, isFull: near.length >= 0.9 * (times.length - 1) }
}

/**
 * The length of the interval that each row counts, or `undefined` if each row is a request. `times` are ascending, and
 * `spareNumber` is a column of numbers that has no role.
 */
export const intervalOf = (
  times: Float64Array,
  choices: Choices,
  spareNumber: string | undefined
): number | undefined => {
  const choice = [choices.count, choices.rate].find((choice) => choice?.columns.length)
  if (choice === undefined) {
    const spacing = choices.count || spareNumber === undefined || times.length < 3 ? undefined : spacingOf(times)
    if (!(spacing?.isRegular && spacing.isFull && spacing.interval >= 1000)) return undefined
    throw new Error(
      `its times are evenly spaced, so column ${spareNumber} may count the requests of each interval. Say --column count=${spareNumber}, or --column count=none if each row is one request`
    )
  }
  const [name = ""] = choice.columns
  const spacing = spacingOf(times)
  if (spacing === undefined) throw new Error(`has one time only, so the interval of column ${name} is unknown`)
  if (!spacing.isRegular && !choice.isGiven && vagueNames.test(name)) {
    throw new Error(
      `its times are not evenly spaced, so column ${name} may not count requests. Say --column count=${name}, or --column count=none if each row is one request`
    )
  }
  return spacing.interval
}
