// Decides which of a file's columns says what: by `--column`, or else by their names.
import { millisPer } from "./values.ts"

const usualNames = {
  time: "time timestamp ts t datetime date start starttime startedat startutc arrival arrivaltime eventtime createdat receivedat timelocal timeiso8601 epoch unixtime offset minute second",
  count: "count requests requestcount numrequests calls hits value sum total n",
  rate: "rate rps qps requestspersecond",
  latency:
    "latency duration elapsed responsetime requesttime requestduration timetaken targetprocessingtime httprequestlatency",
  cost: "cost",
  tenant: "tenant tenantid customer customerid account accountid org orgid",
  key: "key"
}

export type Role = keyof typeof usualNames

export const roles: ReadonlyArray<Role> = Object.keys(usualNames) as Array<Role>

export interface Choice {
  /** Several are added up, or for a time joined, as a date and a time of day are. */
  readonly columns: ReadonlyArray<string>
  /** The milliseconds in the unit of its bare numbers, if that is known. */
  readonly unit: number | undefined
  /** Whether the user chose it. */
  readonly isGiven: boolean
}

/** A role that the user turned off has no columns. */
export type Choices = Partial<Record<Role, Choice>>

/** Fields whose unit the server that writes them has fixed: nginx, AWS, pino and JMeter. */
const fixedUnits = new Map([
  ["request_time", 1000],
  ["target_processing_time", 1000],
  ["responseTime", 1]
])

/** `Response time (ms)`, `response_time_ms` and `responseTimeMs` are all `responsetime`, in milliseconds. */
const understand = (column: string) => {
  const words = column
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .split(/[^\p{L}\d]+/u)
    .filter((word, index) => word !== "" && (word !== "utc" || index === 0))
  const unit = millisPer(words.at(-1))
  const name = (unit !== undefined && words.length > 1 ? words.slice(0, -1) : words).join("")
  return { name, unit: unit ?? fixedUnits.get(column) }
}

const listed = (columns: ReadonlyArray<string>) =>
  `${columns.slice(0, 30).join(", ")}${columns.length > 30 ? ", …" : ""}`

const given = (flag: string, columns: ReadonlyArray<string>): readonly [Role, Choice] => {
  const [, name, value = ""] = /^(\w+)=(.+)$/.exec(flag) ?? []
  const role = roles.find((role) => role === name)
  if (role === undefined)
    throw new Error(`--column ${flag} must be ROLE=NAME, where ROLE is one of ${roles.join(", ")}`)
  if (value === "none") return [role, { columns: [], unit: undefined, isGiven: true }]
  const unit = columns.includes(value) ? undefined : millisPer(/:([^:]+)$/.exec(value)?.[1])
  const names = unit === undefined ? value : value.slice(0, value.lastIndexOf(":"))
  const found = (columns.includes(names) ? [names] : names.split("+")).map((name) => {
    const column = columns.includes(name) ? name : columns.find((other) => other.toLowerCase() === name.toLowerCase())
    if (column === undefined)
      throw new Error(`has no column ${name}, which --column asks for. It has: ${listed(columns)}`)
    return column
  })
  return [role, { columns: found, unit: unit ?? understand(found[0] ?? "").unit, isGiven: true }]
}

const guess = (role: Role, free: ReadonlyArray<string>): Choice | undefined => {
  const names = usualNames[role].split(" ")
  const found = free.filter((column) => names.includes(understand(column).name))
  const [date, time] = ["date", "time"].map((name) => found.find((column) => understand(column).name === name))
  if (date && time && found.length === 2) return { columns: [date, time], unit: undefined, isGiven: false }
  if (found.length > 1) {
    throw new Error(`the ${role} could be in ${found.join(" or ")}; choose, as with --column ${role}=${found[0]}`)
  }
  return found[0] === undefined ? undefined : { columns: found, unit: understand(found[0]).unit, isGiven: false }
}

export const unusedOf = (columns: ReadonlyArray<string>, choices: Choices): ReadonlyArray<string> =>
  columns.filter((column) => !Object.values(choices).some((choice) => choice.columns.includes(column)))

export const chooseColumns = (
  columns: ReadonlyArray<string>,
  flags: ReadonlyArray<string>
): Choices & { time: Choice } => {
  const choices: Choices = Object.fromEntries(flags.map((flag) => given(flag, columns)))
  const free = unusedOf(columns, choices)
  for (const role of roles) {
    const isSettled =
      role in choices || ((role === "count" || role === "rate") && (choices.count ?? choices.rate)?.isGiven)
    const choice = isSettled ? undefined : guess(role, free)
    if (choice) choices[role] = choice
  }
  if (choices.count?.columns[0] && choices.rate?.columns[0]) {
    const [count, rate] = [choices.count.columns[0], choices.rate.columns[0]]
    throw new Error(`has both a count and a rate; choose --column count=${count} or --column rate=${rate}`)
  }
  const hasNoHeader = columns.every((column, index) => column === String(index + 1))
  const time = choices.time ?? (hasNoHeader ? { columns: ["1"], unit: undefined, isGiven: false } : undefined)
  if (!time?.columns.length) {
    throw new Error(`no column is named as a time is; choose one with --column time=NAME. It has: ${listed(columns)}`)
  }
  return { ...choices, time }
}

export const describeChoices = (columns: ReadonlyArray<string>, choices: Choices): string => {
  const used = roles.flatMap((role) => {
    const names = choices[role]?.columns ?? []
    return names.length > 0 ? [`${role} from ${names.join(" + ")}`] : []
  })
  const unused = unusedOf(columns, choices)
  return `${used.join(", ")}${unused.length > 0 ? `; not used: ${listed(unused)}` : ""}`
}
