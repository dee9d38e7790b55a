// Reads numbers and times from text. Each has two readings, since `1.234` and `01/02/2024` depend on who wrote them.

/** `NaN` for a reading that is not possible. */
export type Readings = readonly [usual: number, other: number]

const neither: Readings = [Number.NaN, Number.NaN]

const withPoint = /^[+-]?(?:\d+|[1-9]\d{0,2}(?:[,'’\s]\d{3})+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d+)?$/i
const withComma = /^[+-]?(?:\d+|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,\d*)?(?:e[+-]?\d+)?$/i

/** With a decimal point, and with a decimal comma. */
export const readNumber = (text: string): Readings => [
  withPoint.test(text) ? Number(text.replace(/[,'’\s]/g, "")) : Number.NaN,
  withComma.test(text) ? Number(text.replace(/[.'’\s]/g, "").replace(",", ".")) : Number.NaN
]

const units = new Map(
  (
    [
      [1e-6, "ns nanos nanoseconds"],
      [1e-3, "us µs μs usec micros microseconds"],
      [1, "ms msec millis milliseconds"],
      [1000, "s sec secs second seconds"],
      [60_000, "m min mins minute minutes"],
      [3_600_000, "h hour hours"],
      [86_400_000, "d day days"]
    ] as const
  ).flatMap(([millis, names]) => names.split(" ").map((name) => [name, millis] as const))
)

export const millisPer = (unit: string | undefined): number | undefined => units.get(unit?.toLowerCase() ?? "")

/** A number, and the milliseconds in the unit that follows it, if one does. */
export const readAmount = (text: string): { readonly amount: Readings; readonly unit: number | undefined } => {
  const suffix = /(?<=\d) ?([a-zµμ]{1,12})$/i.exec(text)
  const unit = millisPer(suffix?.[1])
  return { amount: readNumber(unit === undefined ? text : text.slice(0, suffix?.index)), unit }
}

export interface Moment {
  /** Since the epoch, with the day first and with the month first. A time with no zone is read as UTC. */
  readonly millis: Readings
  /** The smallest part that is written, or 0 if it has a fraction of a second. */
  readonly precision: number
  readonly hasZone: boolean
}

const months = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ")

const dayOf = (year: number, month: number, day: number) => {
  const millis = Date.UTC(year < 100 ? 2000 + year : year, month - 1, day)
  return month >= 1 && month <= 12 && new Date(millis).getUTCDate() === day ? millis : Number.NaN
}

const readDate = (text: string): Readings => {
  if (text === "") return [0, 0]
  const words = text.toLowerCase().replace(/^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? /, "")
  const parts = /^(\d{4})(\d\d)(\d\d)$/.exec(words)?.slice(1) ?? words.split(/[\s,./-]+/).filter(Boolean)
  if (parts.length !== 3) return neither
  const named = parts.findIndex((part) => months.includes(part.slice(0, 3)))
  const [a = 0, b = 0, c = 0] = parts.map((part, i) => (i === named ? months.indexOf(part.slice(0, 3)) + 1 : +part))
  if (a > 999) return [dayOf(a, b, c), dayOf(a, b, c)]
  const [dayFirst, monthFirst] = [dayOf(c, b, a), dayOf(c, a, b)]
  // No country writes the month first with dots.
  return [named === 0 ? monthFirst : dayFirst, named === 1 || /^\d+\./.test(words) ? dayFirst : monthFirst]
}

/** Rows come in runs with one date, and reading it is most of the work. */
let lastDate = { text: "", millis: readDate("") }

const timeOfDay =
  /(?:^|[T:]|,?\s+(?:@ |at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*([ap]m)?\s*(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?(?: utc)?)?$/i

/** Far longer than any date. It keeps the search for a time of day quick. */
const maxLength = 64

/** A date, a time of day, or both. */
export const readMoment = (text: string): Moment => {
  if (text === "" || text.length > maxLength) return { millis: neither, precision: 0, hasZone: false }
  const match = timeOfDay.exec(text)
  const date = text.slice(0, match?.index)
  if (date !== lastDate.text) lastDate = { text: date, millis: readDate(date) }
  if (match === null) return { millis: lastDate.millis, precision: 86_400_000, hasZone: false }
  const [, hour = 0, minute = 0, second, fraction, half, utc, sign, zoneHours = 0, zoneMinutes = 0] = match
  const hours = half === undefined ? +hour : (+hour % 12) + (/p/i.test(half) ? 12 : 0)
  const zone = (sign === "-" ? -1 : 1) * (+zoneHours * 60 + +zoneMinutes)
  const seconds = Number(`${second ?? 0}.${fraction ?? 0}`)
  const isValid = +hour <= 24 && +minute < 60 && seconds < 61
  const time = isValid ? (hours * 60 + +minute - zone) * 60_000 + seconds * 1000 : Number.NaN
  return {
    millis: [lastDate.millis[0] + time, lastDate.millis[1] + time],
    precision: fraction !== undefined ? 0 : second !== undefined ? 1000 : 60_000,
    hasZone: (utc ?? sign) !== undefined
  }
}

export const isReadable = ([usual, other]: Readings): boolean => !(Number.isNaN(usual) && Number.isNaN(other))

/** Whether a cell holds a number or a time, as a heading does not. */
export const isValue = (text: string): boolean =>
  isReadable(readAmount(text).amount) || isReadable(readMoment(text).millis)
