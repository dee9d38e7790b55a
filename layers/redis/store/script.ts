import * as Redis from "effect/persistence/Redis"

export type Script = Redis.Script<{
  params: [keys: ReadonlyArray<string>, notAfter: number, request: string]
  result: string
}>

/**
 * The body gets the JSON argument as `request` and Redis's time in microseconds as `now`. It replies by adding to
 * `lines`, which start with the time. They come back as one string, which is quicker to read than an array.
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
${body}
return table.concat(lines, "\\n")
`
  }).withReturnType<string>()
