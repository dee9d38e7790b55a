export const amount = (value: number): string => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)))

/** Milliseconds, in a form that a policy file takes too. */
export const time = (millis: number): string => {
  if (millis === Infinity) return "unbounded"
  if (millis >= 3_600_000 && millis % 3_600_000 === 0) return `${millis / 3_600_000}h`
  if (millis >= 120_000 && millis % 60_000 === 0) return `${millis / 60_000}m`
  return millis >= 1_000 ? `${Number((millis / 1_000).toFixed(3))}s` : `${Number(millis.toFixed(6))}ms`
}

export const counted = (count: number, noun: string): string => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`
