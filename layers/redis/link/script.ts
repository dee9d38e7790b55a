import * as Redis from "effect/persistence/Redis"

export type Script = Redis.Script<{
  params: [keys: ReadonlyArray<string>, notAfter: number, request: string]
  result: string
}>

/**
 * Every script takes JSON as `request`, has Redis's time in microseconds as `now`, and answers with `say`, which fills
 * `lines` after the `said` that it has. The reply is the time and those lines in one string, which is quick to read.
 *
 * A command that sat in a buffer while Redis was away has since been decided without it. Past `notAfter` it therefore
 * does nothing, and says nothing.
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
local said = 1
local function say(line) said = said + 1 lines[said] = line end
${body}
return table.concat(lines, "\\n")
`
  }).withReturnType<string>()
