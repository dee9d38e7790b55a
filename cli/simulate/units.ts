// Figures as people read them. Times are milliseconds.

export const none = "-"

export const whole = (value: number): string => Math.round(value).toLocaleString("en")

export const amount = (value: number): string => (value >= 100 ? whole(value) : String(+value.toPrecision(3)))

export const counted = (count: number, noun: string): string =>
  `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`

/** Only a whole is 100%, and only nothing is 0%. */
export const percent = (share: number): string => {
  if (Number.isNaN(share)) return none
  if (share === 0 || share === 1) return `${share * 100}%`
  const rounded = (share * 100).toFixed(1)
  return rounded === "0.0" ? "<0.1%" : rounded === "100.0" ? ">99.9%" : `${rounded}%`
}

/** The unit in which a time of this length is read, with its milliseconds. */
export const unitFor = (millis: number): readonly [name: string, millis: number] =>
  millis >= 7_200_000 ? ["h", 3_600_000] : millis >= 300_000 ? ["min", 60_000] : ["s", 1000]

/** A time that was set, and so is given whole. */
export const span = (millis: number): string => {
  const [name, unit] = millis < 1000 ? ["ms", 1] : unitFor(millis)
  return `${+(millis / unit).toFixed(2)} ${name}`
}

/** A time that was measured, to two or three digits. */
export const time = (millis: number | undefined): string => {
  if (millis === undefined || Number.isNaN(millis)) return none
  const [name, unit] = millis < 999.5 ? ["ms", 1] : unitFor(millis)
  return `${+(millis / unit).toPrecision(millis < 100 ? 2 : 3)} ${name}`
}
