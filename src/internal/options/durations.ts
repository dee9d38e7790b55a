import { millisOf } from "../../../schedules/internal/time.ts"

const unitMillis: Readonly<Record<string, number>> = Object.fromEntries(
  (
    [
      [1e-6, "ns nano nanos nanosecond nanoseconds"],
      [1e-3, "us µs micro micros microsecond microseconds"],
      [1, "ms msec milli millis millisecond milliseconds"],
      [1_000, "s sec secs second seconds"],
      [60_000, "m min mins minute minutes"],
      [3_600_000, "h hr hrs hour hours"],
      [86_400_000, "d day days"],
      [604_800_000, "w week weeks"]
    ] as const
  ).flatMap(([millis, names]) => names.split(" ").map((name) => [name, millis]))
)

const maxLength = 64
const amount = String.raw`(\d+(?:\.\d+)?|\.\d+)`
const bare = new RegExp(`^${amount}$`)
const part = new RegExp(String.raw`${amount}\s*([a-zµ]+)\s*`, "gy")
const iso = new RegExp(`^p(?=.)(?:${amount}d)?(?:t(?=.)(?:${amount}h)?(?:${amount}m)?(?:${amount}s)?)?$`)
const isoUnits = ["d", "h", "m", "s"]

const sum = (parts: ReadonlyArray<readonly [amount: string | undefined, unit: string | undefined]>): number =>
  parts.reduce((total, [amount = "0", unit = ""]) => total + Number(amount) * Number(unitMillis[unit]), 0)

const millisOfText = (written: string): number => {
  const text = written.trim().toLowerCase()
  if (text.length > maxLength) return Number.NaN
  if (text === "infinity") return Number.POSITIVE_INFINITY
  if (bare.test(text)) return Number(text)
  const isoAmounts = iso.exec(text)?.slice(1)
  if (isoAmounts) return sum(isoAmounts.map((amount, index) => [amount, isoUnits[index]]))
  const parts = [...text.matchAll(part)]
  const whole = parts.length > 0 && parts.map(([matched]) => matched).join("") === text
  return whole ? sum(parts.map(([, amount, unit]) => [amount, unit])) : Number.NaN
}

/** The milliseconds in a `Duration.Input`, or in text such as `800ms`, `1.5s`, `1m30s`, `PT2S` or `250`. */
export const readMillis = (input: unknown): number | undefined => {
  if (typeof input !== "string") return millisOf(input)
  // Rounded to the nanosecond: 1.1 × 1000 is not 1100 in floats.
  const millis = Number(millisOfText(input).toFixed(6))
  return Number.isNaN(millis) ? undefined : millis
}
