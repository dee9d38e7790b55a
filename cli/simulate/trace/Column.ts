// Gathers the cells of a column. How they are to be read is decided at the end, when the whole column can be seen.
import type { Choice, Role } from "./columns.ts"
import { isReadable, type Readings, readAmount, readMoment } from "./values.ts"

interface Cell {
  readonly text: string
  readonly line: number
}

const quote = ({ text, line }: Cell) => `line ${line} has ${JSON.stringify(text.slice(0, 60))}`

/** How files say that there is no value. Load balancers write -1. */
const isBlank = (text: string): boolean => /^(-|-1|null|nan|n\/a|#n\/a|na|none)?$/i.test(text)

/** Both readings of every cell. One cell that rules a reading out does so for all. */
class Candidates {
  private readonly values: readonly [Array<number>, Array<number>] = [[], []]
  private readonly ruledOut: [Cell | undefined, Cell | undefined] = [undefined, undefined]
  /** The first cell whose readings differ. */
  doubtful: Cell | undefined = undefined

  addBlank(): void {
    for (const values of this.values) values.push(Number.NaN)
  }

  add(readings: Readings, factor: number, text: string, line: number): void {
    for (const which of [0, 1] as const) {
      this.values[which].push(readings[which] * factor)
      if (Number.isNaN(readings[which])) this.ruledOut[which] ??= { text, line }
    }
    if (readings[0] !== readings[1]) this.doubtful ??= { text, line }
  }

  /** `decide` is asked only if both readings are possible and they differ. */
  resolve(name: string, decide: (usual: Array<number>, other: Array<number>, doubtful: Cell) => Array<number>) {
    const [usual, other] = this.values
    const [notUsual, notOther] = this.ruledOut
    if (notUsual && notOther)
      throw new Error(`column ${name} is written in two ways: ${quote(notOther)}, and ${quote(notUsual)}`)
    if (notUsual) return other
    return notOther || this.doubtful === undefined ? usual : decide(usual, other, this.doubtful)
  }
}

const needsUnit = (role: Role, name: string, cell: Cell) =>
  new Error(
    `column ${name} has no unit: ${quote(cell)}. Give it, as with --column ${role}=${name}:ms, or :s for seconds or :d for days`
  )

const decideNumber = (name: string, hasDecimalPoint: boolean) => (usual: Array<number>, _: unknown, cell: Cell) => {
  if (hasDecimalPoint && !cell.text.includes(",")) return usual
  throw new Error(
    `column ${name} is ambiguous: ${quote(cell)}, which may be a fraction or thousands. Save it with no thousands separator, and commas between cells`
  )
}

export class NumberColumn {
  blanks = 0
  private readonly candidates = new Candidates()
  private readonly role: Role
  private readonly name: string
  private readonly unit: number | undefined

  constructor(role: Role, name: string, unit: number | undefined) {
    this.role = role
    this.name = name
    this.unit = unit
  }

  add(text: string, line: number): void {
    if (isBlank(text)) {
      this.blanks++
      this.candidates.addBlank()
      return
    }
    const { amount, unit } = readAmount(text)
    const isTime = this.role === "latency"
    if (!amount.some((value) => value >= 0 && Number.isFinite(value)) || (unit !== undefined && !isTime)) {
      throw new Error(`${quote({ text, line })} in column ${this.name}, where a ${this.role} of 0 or more belongs`)
    }
    const factor = isTime ? (unit ?? this.unit) : 1
    if (factor === undefined) throw needsUnit(this.role, this.name, { text, line })
    this.candidates.add(amount, factor, text, line)
  }

  /** A blank is `NaN`. */
  resolve(hasDecimalPoint: boolean): ReadonlyArray<number> {
    return this.candidates.resolve(this.name, (usual, other, cell) => {
      // Requests are whole, so a count of 1,234 is not a fraction.
      const whole = [usual, other].find((values) => values.every((value) => !(value % 1)))
      const isGrouped = this.role === "count" && (!hasDecimalPoint || cell.text.includes(","))
      return (isGrouped && whole) || decideNumber(this.name, hasDecimalPoint)(usual, other, cell)
    })
  }
}

export const dateOrders = ["dmy", "mdy"] as const

export type DateOrder = (typeof dateOrders)[number]

/** From 2001 to 2286, an epoch time's size tells seconds, milliseconds, microseconds and nanoseconds apart. */
const epochUnitOf = (value: number) => [1000, 1, 1e-3, 1e-6].find((unit) => value * unit >= 1e12 && value * unit < 1e13)

export class TimeColumn {
  /** Of the most precise cell, since a writer may leave out a fraction of zero. */
  precision: number = Number.POSITIVE_INFINITY
  private readonly candidates = new Candidates()
  private readonly name: string
  private readonly unit: number | undefined
  /** The first cell of each kind. Times of different kinds cannot be put in one order. */
  private readonly kinds = new Map<"number" | "zoned" | "local", Cell>()

  constructor({ columns, unit }: Choice) {
    this.name = columns.join("+")
    this.unit = unit
  }

  add(text: string, line: number): void {
    const moment = readMoment(text)
    const isDate = isReadable(moment.millis) && !(this.unit !== undefined && /^\d+$/.test(text))
    const kind = !isDate ? "number" : moment.hasZone ? "zoned" : "local"
    if (isDate) {
      this.candidates.add(moment.millis, 1, text, line)
      this.precision = Math.min(this.precision, moment.precision)
    } else this.addNumber(text, line)
    if (this.kinds.has(kind)) return
    this.kinds.set(kind, { text, line })
    if (this.kinds.size > 1) {
      throw new Error(
        `column ${this.name} is written in two ways: ${[...this.kinds.values()].map(quote).join(", and ")}`
      )
    }
  }

  /** `hasDates` is false if the times count from an unknown start, or their one date could be either of two. */
  resolve(hasDecimalPoint: boolean, order: DateOrder | undefined): { times: ReadonlyArray<number>; hasDates: boolean } {
    let isKnown = true
    const decideDate = (dayFirst: Array<number>, monthFirst: Array<number>, cell: Cell) => {
      if (order !== undefined) return order === "dmy" ? dayFirst : monthFirst
      const shiftAt = (index: number) => Math.round((dayFirst[index] ?? 0) - (monthFirst[index] ?? 0))
      isKnown = false
      if (dayFirst.every((_, index) => shiftAt(index) === shiftAt(0))) return dayFirst
      throw new Error(
        `the dates of column ${this.name} are ambiguous: ${quote(cell)}. Say which comes first, the day or the month, with --dates dmy or --dates mdy`
      )
    }
    const times = this.candidates.resolve(
      this.name,
      this.kinds.has("number") ? decideNumber(this.name, hasDecimalPoint) : decideDate
    )
    return { times, hasDates: isKnown && (times[0] ?? 0) > earliestDate }
  }

  private addNumber(text: string, line: number): void {
    const { amount, unit: written } = readAmount(text)
    const value = amount.find(Number.isFinite)
    if (value === undefined) {
      throw new Error(
        `${quote({ text, line })} in column ${this.name}, where a time such as 2024-01-31 14:05:09 belongs`
      )
    }
    const unit = written ?? this.unit ?? epochUnitOf(value)
    if (unit === undefined) throw needsUnit("time", this.name, { text, line })
    // A spreadsheet shows a long number as 1.70016E+12, and saves what it shows.
    if (/^\d[.,]\d{1,8}e\+?(09|9|1\d)$/i.test(text)) {
      throw new Error(
        `column ${this.name} has lost its last digits: ${quote({ text, line })}. Export it again with every digit`
      )
    }
    this.candidates.add(amount, unit, text, line)
    this.precision = Math.min(this.precision, Number.isInteger(value) && unit >= 1000 ? unit : 0)
  }
}

/** An offset from the start of a trace is less, and so is a time of day. */
const earliestDate = Date.UTC(1980, 0)

/** Each distinct text is kept once, and as a copy, since a slice would keep alive the chunk that it was cut from. */
export class TextColumn {
  readonly values: Array<string | undefined> = []
  private readonly seen = new Map<string, string>()

  add(text: string): void {
    if (text === "" || text === "-") return void this.values.push(undefined)
    let copy = this.seen.get(text)
    if (copy === undefined) {
      copy = Buffer.from(text).toString()
      this.seen.set(copy, copy)
    }
    this.values.push(copy)
  }
}
