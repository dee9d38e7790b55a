// Spring's conversions from what is written to what is meant.
import { readMillis } from "../../../src/extend/Options.ts"
import { relaxed } from "../internals.ts"
import { markedOctal } from "../source/documents.ts"

export interface Kind<A> {
  /** Completes "allowed: …". */
  readonly allowed: string
  /** `undefined` if the text is not a value of this kind. */
  readonly read: (text: string) => A | undefined
}

const numberOf = (text: string): number => {
  if (markedOctal.test(text)) return Number.parseInt(text.slice(2), 8)
  return /^[-+]?(?:0x[\da-f]+|(?:\d[\d_]*(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)$/i.test(text)
    ? Number(text.replaceAll("_", ""))
    : Number.NaN
}

const measured = (
  measure: (text: string) => number,
  allowed: string,
  accepts: (n: number) => boolean
): Kind<number> => ({
  allowed,
  read: (text) => {
    const amount = measure(text)
    return Number.isFinite(amount) && accepts(amount) ? amount : undefined
  }
})

export const integer: Kind<number> = measured(numberOf, "a whole number", Number.isInteger)
export const count: Kind<number> = measured(
  numberOf,
  "a whole number of 1 or more",
  (n) => Number.isInteger(n) && n >= 1
)
export const percent: Kind<number> = measured(
  numberOf,
  "a percentage from 1 to 100, such as 50",
  (n) => n >= 1 && n <= 100
)
export const multiplier: Kind<number> = measured(numberOf, "a number above 0", (n) => n > 0)
export const factor: Kind<number> = measured(numberOf, "a number from 0 to below 1", (n) => n >= 0 && n < 1)

// Bare numbers are read here, since they may be spelt in YAML 1.1's ways.
const millisOf = (text: string): number =>
  Number.isNaN(numberOf(text)) ? (readMillis(text) ?? Number.NaN) : numberOf(text)

const duration = (bound: string, accepts: (millis: number) => boolean): Kind<number> =>
  measured(millisOf, `a duration ${bound}, such as 500ms, 2s or PT2S`, accepts)

export const anyDuration: Kind<number> = duration("of 0 or more", (millis) => millis >= 0)
export const positiveDuration: Kind<number> = duration("above 0", (millis) => millis > 0)
export const wholeDuration: Kind<number> = duration("of 1ms or more", (millis) => millis >= 1)

export const durations: ReadonlySet<Kind<unknown>> = new Set([anyDuration, positiveDuration, wholeDuration])

export const flag: Kind<boolean> = {
  allowed: "true or false",
  read: (text) => (/^(?:true|yes|on|1)$/i.test(text) ? true : /^(?:false|no|off|0)$/i.test(text) ? false : undefined)
}

export const oneOf = <const Name extends string>(...names: ReadonlyArray<Name>): Kind<Name> => ({
  allowed: names.join(", "),
  read: (text) => names.find((name) => relaxed(name) === relaxed(text))
})

export const text: Kind<string> = { allowed: "a name", read: (written) => written }

/** Its items arrive joined by commas, however the list was written. */
export const classes: Kind<ReadonlyArray<string>> = {
  allowed: "a list of up to 200 class names",
  read: (written) => {
    const names = written === "" ? [] : written.split(",")
    return names.length <= 200 && names.every((name) => /^[\p{L}\p{N}_$./-]+$/u.test(name)) ? names : undefined
  }
}
