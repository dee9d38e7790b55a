// What a server says about trying again.
import { millisOf } from "../time.ts"
import type { Clues } from "./clues.ts"
import { callMethod, fieldOf, hasMethod, keysOf } from "./fields.ts"
import type { HeaderLookup } from "./Reading.ts"

const fieldInAnyCase = (record: unknown, name: string): unknown =>
  fieldOf(record, name) ?? fieldOf(record, keysOf(record).find((key) => key.toLowerCase() === name) ?? name)

/** For a record of headers, or anything with a `get` method. */
export const lookupIn =
  (headers: unknown): HeaderLookup =>
  (name) => {
    const found = hasMethod(headers, "get") ? callMethod(headers, "get", name) : fieldInAnyCase(headers, name)
    if (typeof found === "string") return found
    const values = keysOf(found).map((index) => fieldOf(found, index))
    return values.length > 0 && values.every((value) => typeof value === "string") ? values.join(", ") : undefined
  }

const months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]

// The forms of RFC 9110, section 5.6.7. `Date.parse` takes "1.5" for a date, and reads the last form in local time.
const dateForms = [
  // "Sun, 06 Nov 1994 08:49:37 GMT" and "Sunday, 06-Nov-94 08:49:37 GMT"
  /^[a-z]{3,9}, (?<day>\d\d?)[ -](?<month>[a-z]{3})[ -](?<year>\d\d|\d{4}) (?<time>\d\d:\d\d:\d\d) GMT$/i,
  // "Sun Nov  6 08:49:37 1994"
  /^[a-z]{3} (?<month>[a-z]{3}) {1,2}(?<day>\d\d?) (?<time>\d\d:\d\d:\d\d) (?<year>\d{4})$/i
]

/** A year of two digits is the latest that is no more than 50 years ahead. */
const fullYear = (year: string, now: number): number => {
  if (year.length === 4) return Number(year)
  const latest = new Date(now).getUTCFullYear() + 50
  return latest - ((latest - Number(year)) % 100)
}

const millisUntil = (date: string, now: () => number): number | undefined => {
  const parts = dateForms.map((form) => form.exec(date)?.groups).find(Boolean)
  const { day, month = "", year = "", time = "" } = parts ?? {}
  const monthIndex = months.indexOf(month.toLowerCase())
  if (monthIndex < 0) return undefined
  const present = now()
  const wait = Date.UTC(fullYear(year, present), monthIndex, Number(day), ...time.split(":").map(Number)) - present
  return wait >= 0 ? wait : undefined
}

const amountIn = (text: string | undefined): number | undefined =>
  text !== undefined && /^\s*\d+(\.\d+)?\s*$/.test(text) ? Number(text) : undefined

/** In milliseconds. A header that is malformed, or names a time that has passed, asks for nothing. */
export const waitInHeaders = (header: HeaderLookup, now: () => number): number | undefined => {
  const millis = amountIn(header("retry-after-ms"))
  if (millis !== undefined) return millis
  const text = header("retry-after")?.trim()
  if (text === undefined) return undefined
  return /^\d+$/.test(text) ? Number(text) * 1000 : millisUntil(text, now)
}

/** An error's `retryAfter`: any `Duration.Input`. */
export const waitInField = ({ retryAfter }: Clues): number | undefined => {
  if (retryAfter === undefined) return undefined
  try {
    const millis = millisOf(retryAfter)
    return millis !== undefined && millis >= 0 ? millis : undefined
  } catch {
    return undefined
  }
}

export const shouldRetry = (header: HeaderLookup): boolean | undefined => {
  const said = (header("x-should-retry") ?? header("stripe-should-retry"))?.trim().toLowerCase()
  return said === "true" || said === "false" ? said === "true" : undefined
}
