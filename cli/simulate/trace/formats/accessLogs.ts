// Access logs in their servers' default formats. A pattern's named groups are its columns.
import { byLine, type Detect, linesOf } from "./Format.ts"

const quoted = String.raw`"(?:[^"\\]|\\.)*"`
const request = String.raw`"(?:(?<method>[A-Z]+) (?<path>[^\s?"]*))?(?:[^"\\]|\\.)*"`
const bracketedTime = String.raw`\[(?<time>\d[^\]]{10,40})\]`

const patterns: ReadonlyArray<readonly [name: string, pattern: string]> = [
  [
    "Apache or nginx log",
    // What a server adds after the standard fields is its own choice, so only a labelled latency is known to be one.
    String.raw`(?<!\S)(?<address>\S+) \S+ (?<user>\S+) ${bracketedTime} ${request} (?<status>\d{3}|-) \S+(?: ${quoted} ${quoted})?` +
      String.raw`(?:.*?\b(?:rt|request_time)="?(?<request_time>[\d.]+)|.* (?<last>[\d.]+)$)?`
  ],
  [
    "Envoy log",
    String.raw`^${bracketedTime} ${request} (?<status>\d+) \S+ (?:\S+ \S+ ${quoted} )?\d+ \d+ (?<duration_ms>\d+|-)`
  ],
  [
    "HAProxy log",
    String.raw`(?<!\S)(?<address>\S+):\d+ ${bracketedTime} \S+ (?<backend>[^\s/]+)/\S+ (?:-?\d+/){2,4}\+?(?<duration_ms>-?\d+) `
  ],
  [
    "AWS load balancer log",
    String.raw`^(?:\w+ )?(?<time>\d{4}-\S+Z) \S+ (?<address>\S+):\d+ (?<target>\S+) \S+ (?<target_processing_time>\S+) \S+ (?<status>\S+) \S+ \d+ \d+ ${request}`
  ]
]

/** Enough to get past the messages that a server prints as it starts. */
const sampledLines = 200

const byPattern =
  ([name, source]: (typeof patterns)[number]): Detect =>
  (head) => {
    const pattern = new RegExp(source)
    const matches = linesOf(head)
      .slice(0, sampledLines)
      .map((line) => pattern.exec(line.trim())?.groups)
      .filter((groups) => groups !== undefined)
    if (matches[0] === undefined) return undefined
    return {
      name,
      columns: Object.keys(matches[0]).filter((column) => matches.some((match) => match[column] !== undefined)),
      hasDecimalPoint: true,
      read: byLine((line) => {
        const groups = pattern.exec(line)?.groups
        return groups && ((column) => groups[column])
      })
    }
  }

/** As IIS and CloudFront write it. A `#Fields:` line names the columns of the lines after it. */
const w3c: Detect = (head) => {
  const fieldsIn = (text: string) => /^#Fields:(.+)/m.exec(text)?.[1]?.trim().split(/\s+/)
  const columns = fieldsIn(head)
  if (columns === undefined) return undefined
  let fields = columns
  return {
    name: "W3C log",
    columns,
    hasDecimalPoint: true,
    read: byLine((line) => {
      if (line.startsWith("#")) {
        fields = fieldsIn(line) ?? fields
        return "comment"
      }
      const cells = line.split(/\s+/)
      return (column) => cells[fields.indexOf(column)]
    })
  }
}

export const accessLogs: ReadonlyArray<Detect> = [w3c, ...patterns.map(byPattern)]
