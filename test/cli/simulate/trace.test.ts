import { gzipSync } from "node:zlib"
import { Effect } from "effect"
import { describe, expect, it } from "vitest"
import { type ReadOptions, readTrace } from "../../../cli/simulate/trace/read.ts"
import { write } from "../../layers/config/files.ts"

const reading = (text: string | Uint8Array, options: Partial<ReadOptions> = {}, name = "trace.csv") =>
  readTrace(write({ [name]: text }), { columns: [], dates: undefined, ...options })
const read = (...args: Parameters<typeof reading>) => Effect.runPromise(reading(...args))
const refusal = async (...args: Parameters<typeof reading>) =>
  (await Effect.runPromise(Effect.flip(reading(...args)))).message

const header = "timestamp,latency_ms,tenant,key,cost"
const lines = [
  "2024-03-14 09:00:00.250,120.5,acme,eu,2",
  "2024-03-14 09:00:01.000,80,zenith,us,1",
  '2024-03-14 09:00:07.125,1500,"a, b",eu,3'
]
const clean = [header, ...lines].join("\n")
const rows = [
  { at: 0, count: 1, latency: 120.5, tenant: "acme", key: "eu", cost: 2 },
  { at: 750, count: 1, latency: 80, tenant: "zenith", key: "us", cost: 1 },
  { at: 6875, count: 1, latency: 1500, tenant: "a, b", key: "eu", cost: 3 }
]
const separatedBy = (mark: string) => clean.replace(/,(?! )/g, mark)

describe("a row for each request", () => {
  it.each<[string, string | Uint8Array]>([
    ["clean", clean],
    ["a byte-order mark, and Windows line ends", `\uFEFF${clean.replaceAll("\n", "\r\n")}\r\n`],
    ["UTF-16 with tabs", Buffer.from(`\uFEFF${separatedBy("\t")}`, "utf16le")],
    ["semicolons and decimal commas", separatedBy(";").replaceAll(".", ",")],
    ["bars", separatedBy("|")],
    ["spaces after commas", separatedBy(", ")],
    ["titles", `Requests of March,,,,\nExported,2024-03-15\n\n${clean}`],
    [
      "blank rows, a second header and a total",
      [header, "", lines[0], ",,,,", lines[1], header, lines[2], "Total,,,,6"].join("\n")
    ],
    ["the header again, after one row", [header, lines[0], header, lines[1], lines[2]].join("\n")],
    ["a row of units", [header, "(UTC),ms,-,,$", ...lines].join("\n")],
    ["unsorted", [header, ...lines.toReversed()].join("\n")],
    ["other headings", clean.replace(header, "Time (UTC),Response Time [ms],Tenant ID,Key,Cost")],
    ["a date and a time apart", clean.replace("timestamp", "date,time").replaceAll("14 09", "14,09")],
    ["the month first, by the clock of 12 hours", clean.replace(/2024-03-14 09(\S{10})/g, "3/14/2024 9$1 AM")],
    ["the day first", clean.replaceAll("2024-03-14", "14.03.2024")],
    ["a named month", clean.replaceAll("2024-03-14", "14 Mar 2024")],
    ["zones", clean.replace(" 09:00:00.250", "T10:00:00.250+01:00").replace(/ (09\S{10})/g, "T$1Z")],
    ["epoch seconds", clean.replace(/2024-03-14 09:00:0/g, "171040680")],
    ["epoch microseconds", clean.replace(/2024-03-14 09:00:0(\d)\.(\d+)/g, "171040680$1$2000")],
    [
      "units in the cells",
      clean.replace("_ms", "").replace("120.5", "120.5ms").replace(",80", ",80 ms").replace("1500", "1.5s")
    ],
    [
      "JSON Lines",
      rows
        .map(({ at, latency, count: _, ...rest }) =>
          JSON.stringify({ ts: 1710406800250 + at, latencyMs: latency, ...rest })
        )
        .join("\n\n")
    ]
  ])("%s", async (_, text) => {
    expect(await read(text)).toMatchObject({ rows, start: Date.UTC(2024, 2, 14, 9, 0, 0, 250), resolution: 0 })
  })

  it("may lack a value, with a warning", async () => {
    const { rows, warnings } = await read(clean.replace("120.5", "n/a"))
    expect([rows[0]?.latency, warnings]).toEqual([
      undefined,
      [expect.stringContaining("latency_ms has no value in 1 row")]
    ])
  })

  it("may be gzipped", async () => {
    expect((await read(gzipSync(clean), {}, "trace.csv.gz")).rows).toEqual(rows)
  })

  it("takes the columns that it is told to, and says which it left", async () => {
    const text = '{"when":1.5,"in":10,"out":5,"req":{"took":2},"tenant":"a"}\n{"when":4,"in":1,"req":{"took":0.5}}'
    const trace = await read(text, { columns: ["time=when:s", "cost=in+out", "latency=req.took:s", "tenant=none"] })
    expect(trace.rows).toEqual([
      { at: 0, count: 1, cost: 15, latency: 2000 },
      { at: 2500, count: 1, cost: 1, latency: 500 }
    ])
    expect(trace.reading).toBe(
      "JSON Lines, a row for each request: time from when, latency from req.took, cost from in + out; not used: tenant"
    )
  })

  it("reads a doubtful date as it is told to, or as either where that changes nothing", async () => {
    const twoDays = "time\n01/02/2024 10:00\n02/02/2024 10:00"
    expect((await read(twoDays, { dates: "dmy" })).rows[1]?.at).toBe(86_400_000)
    expect((await read(twoDays, { dates: "mdy" })).rows[1]?.at).toBe(31 * 86_400_000)
    expect(await read("01/02/2024 10:00:00\n01/02/2024 10:00:05")).toMatchObject({
      rows: [{ at: 0 }, { at: 5000 }],
      start: undefined
    })
  })
})

describe("a count for each interval", () => {
  const counts = (heading: string, ...values: Array<string>) =>
    [
      heading,
      ...values.map((value, index) => `2024-03-14 09:${["00", "05", "15"][index]}:00${heading[4]}${value}`)
    ].join("\n")

  it.each([
    counts("time,value", "1200.0", "0", "30"),
    counts("time,Requests", '"1,200"', "", "30"),
    counts("time;count", "1.200", "0", "30"),
    counts("time,rps", "4", "0", "0.1")
  ])("%j", async (text) => {
    const { rows, resolution } = await read(text)
    expect([resolution, rows.map(({ count }) => count)]).toEqual([300_000, [1200, 0, 30]])
  })
})

describe("access logs", () => {
  it.each<[string, (second: number) => string, number | undefined]>([
    ["Apache or nginx", (s) => `10.0.0.1 - - [14/Mar/2024:10:00:0${s} +0100] "GET /a?b=1 HTTP/1.1" 200 5`, undefined],
    [
      "Apache or nginx",
      (s) => `shop:443 ::1 - ann [14/Mar/2024:09:00:0${s} +0000] "-" 400 0 "-" "a \\"b\\" rt=9" rt=0.250 urt=0.1`,
      250
    ],
    ["Envoy", (s) => `[2024-03-14T09:00:0${s}.000Z] "POST /a HTTP/2" 204 - 154 0 250 100 "-" "curl"`, 250],
    ["Envoy", (s) => `[2024-03-14T09:00:0${s}.000Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 135 250 4 "-"`, 250],
    [
      "HAProxy",
      (s) =>
        `Mar 14 lb haproxy[1]: 10.0.0.1:3000 [14/Mar/2024:09:00:0${s}.000] in shop/one 1/0/3/9/250 200 27 - - ----`,
      250
    ],
    [
      "AWS load balancer",
      (s) =>
        `https 2024-03-14T09:00:0${s}.000000Z app/lb/1 10.0.0.1:28 10.0.0.2:80 0.001 0.250 0.000 200 200 3 5 "GET https://a:443/ HTTP/1.1" "curl"`,
      250
    ],
    ["W3C", (s) => `#Version: 1.0\n#Fields: date time cs-method sc-status\n2024-03-14 09:00:0${s} GET 200`, undefined]
  ])("%s", async (name, line, latency) => {
    const trace = await read(`${line(3)}\n${line(0)}\n`, {}, "access.log")
    expect(trace).toMatchObject({
      start: Date.UTC(2024, 2, 14, 9),
      rows: [
        { at: 0, latency },
        { at: 3000, latency }
      ],
      warnings: []
    })
    expect(trace.reading).toContain(`${name} log`)
  })

  it("leave out a server's own messages, with a warning", async () => {
    const line = '10.0.0.1 - - [14/Mar/2024:10:00:00 +0100] "GET / HTTP/1.1" 200 5 "-" "curl" 1500'
    const trace = await read(`starting 2 workers\n${line}\n${line.slice(0, 30)}`, {
      columns: ["key=address", "latency=last:us"]
    })
    expect(trace).toMatchObject({ rows: [{ key: "10.0.0.1", latency: 1.5 }], resolution: 1000 })
    expect(trace.warnings[0]).toContain("left out 2 lines with no readable time, from line 1")
  })
})

it.each<[string, string | RegExp, Array<string>?]>([
  [
    "time\n01/02/2024 10:00\n02/02/2024 10:00",
    /column time are ambiguous: line 2 has "01\/02\/2024 10:00".*--dates dmy/
  ],
  ["time\n13/02/2024 10:00\n02/13/2024 10:00", "written in two ways"],
  ["time\n2024-02-01T10:00Z\n2024-02-01T10:01", "written in two ways"],
  ["time\n2024-02-01 10:00\n2024-02-30 10:00", 'line 3 has "2024-02-30 10:00" in column time'],
  ["time\n0\n1.5", "column time has no unit"],
  ["time\n1.71041E+12\n1.71041E+12", "has lost its last digits"],
  ["timestamp,created_at\n10:00,10:01", "the time could be in timestamp or created_at"],
  ["when,size\n10:00,1", "--column time=NAME. It has: when, size"],
  ["time,latency\n10:00,2", "--column latency=latency:ms"],
  ["time;latency_s\n10:00;1.234", 'column latency_s is ambiguous: line 2 has "1.234"'],
  ["time,cost\n10:00,-4", 'line 2 has "-4" in column cost'],
  ["time,cost\n10:00,4\n10:01,1,5\n10:02,4", "line 3 has 3 cells"],
  ["time,orders\n10:00,7\n10:01,9\n10:02,4", "--column count=orders, or --column count=none"],
  ["time,value\n10:00:00,7\n10:00:07,9\n10:00:10,4\n10:00:21,4", "column value may not count requests"],
  ["time,count\n10:00,7", "has one time only"],
  [clean, "has no column user", ["tenant=user"]],
  [clean, "ROLE is one of", ["user=tenant"]],
  ['[{"time":1}]', "convert it"],
  ["PK\0\0", "is not text"],
  ["time,cost\n", "has no rows"],
  ["", "has no rows"]
])("refuses %j", async (text, message, columns = []) => {
  expect(await refusal(text, { columns })).toMatch(message)
})
