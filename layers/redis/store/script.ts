import * as Redis from "effect/persistence/Redis"

export type Script = Redis.Script<{
  params: [keys: ReadonlyArray<string>, notAfter: number, request: string]
  result: string
}>

/**
 * The body gets the JSON argument as `request` and Redis's time in microseconds as `now`. It replies with `addLine`, or
 * by filling `lines` and raising `lineCount`. The reply is the time and those lines in one string, which is quicker to
 * read than an array.
 *
 * A command that reaches Redis after `notAfter` has been decided without it. It does nothing, and replies with the time
 * alone.
 */
export const makeScript = (body: string): Script =>
  Redis.script((keys: ReadonlyArray<string>, notAfter: number, request: string) => [...keys, notAfter, request], {
    numberOfKeys: (keys) => keys.length,
    lua: `
local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]
local lines = { string.format("%d", now) }
if now > tonumber(ARGV[1]) then return lines[1] end
local request = cjson.decode(ARGV[2])
local lineCount = 1
local function addLine(line) lineCount = lineCount + 1 lines[lineCount] = line end
${body}
return table.concat(lines, "\\n")
`
  }).withReturnType<string>()
