// The Lua of the Redis idempotency store. Each script touches only the one key that it declares, as a cluster requires.
import * as Redis from "effect/persistence/Redis"
import type { Claim } from "../http/idempotency/Store.ts"

type Script<Params extends ReadonlyArray<unknown>, Result> = Redis.Script<{ params: Params; result: Result }>

/** Counted as free on a server that does not tell: 1 GiB. */
const assumedFreeBytes = 2 ** 30

const now = `
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)`

// Asked inside a script, INFO describes the very node that has the key. Hosted servers allow it where they refuse CONFIG.
const readMemory = `
-- Gives this node's free bytes and, unless it never evicts, its policy.
local function readMemory(assumeNoEviction)
  local info = redis.pcall("INFO", "memory")
  local function field(name)
    local _, last = string.find(type(info) == "string" and info or "", "\\n" .. name .. ":", 1, true)
    return last and string.match(info, "^%S+", last + 1)
  end
  local limit, policy = tonumber(field("maxmemory")), field("maxmemory_policy")
  local used = tonumber(field("used_memory"))
  local capacity = limit ~= 0 and limit or tonumber(field("total_system_memory")) or 0
  local free = used and capacity > 0 and capacity - used or ${assumedFreeBytes}
  if limit == 0 or policy == "noeviction" or (not policy and assumeNoEviction == "true") then return free end
  return free, policy or "unknown"
end`

/** Gives the `maxmemory-policy` of the key's node if that may evict, and otherwise `null`. */
export const evictionScript: Script<[key: string, assumeNoEviction: boolean], string | null> = Redis.script(
  (key: string, assumeNoEviction: boolean) => [key, assumeNoEviction],
  {
    numberOfKeys: 1,
    lua: `${readMemory}
local _, evictsBy = readMemory(ARGV[1])
return evictsBy`
  }
).withReturnType<string | null>()

/** Adds to a caller's bytes, and gives what it had before. Each field is a period's end, and holds that period's bytes. */
export const usageScript: Script<[key: string, bytes: number, timeToLive: number, period: number], number> =
  Redis.script((key: string, bytes: number, timeToLive: number, period: number) => [key, bytes, timeToLive, period], {
    numberOfKeys: 1,
    lua: `${now}
local key = KEYS[1]
local bytes, timeToLive, period = unpack(ARGV)
local fields, held = redis.call("HGETALL", key), 0
for i = 1, #fields, 2 do
  if tonumber(fields[i]) > now then held = held + fields[i + 1] else redis.call("HDEL", key, fields[i]) end
end
if bytes ~= "0" then
  local periodEnd = (math.floor((now + timeToLive) / period) + 1) * period
  redis.call("HINCRBY", key, string.format("%.0f", periodEnd), bytes)
  if redis.call("PTTL", key) < periodEnd - now then redis.call("PEXPIREAT", key, string.format("%.0f", periodEnd)) end
end
return held`
  }).withReturnType<number>()

export type Step = "claim" | "renew" | "complete" | "release"

interface StepInput {
  readonly assumeNoEviction: boolean
  readonly callerBytes: number
  /** Empty where the step has none, as is `summary`. */
  readonly response: string
  readonly summary: string
}

/** One script for every step, so that whenever a claim could be sent, the release that undoes it can be sent too. */
export const keyScript: Script<
  [key: string, step: Step, claim: Claim, input: StepInput],
  [verdict: string, value?: string]
> = Redis.script(
  (key: string, step: Step, claim: Claim, input: StepInput) => [
    key,
    step,
    ...[claim.fingerprint, claim.token, claim.lease, claim.timeToLive, claim.takeOver],
    ...[input.assumeNoEviction, input.callerBytes, input.response, input.summary]
  ],
  {
    numberOfKeys: 1,
    lua: `${now}${readMemory}
local key = KEYS[1]
local step, fingerprint, token, lease, timeToLive, takeOver, assumeNoEviction, callerBytes, response, summary =
  unpack(ARGV)
local version, heldFor, heldBy, leaseEnds, stored =
  unpack(redis.call("HMGET", key, "version", "fingerprint", "token", "leaseEnds", "response"))

if version and version ~= "1" and step == "claim" then
  return redis.error_reply("Unknown format version " .. version)
end
if redis.call("PTTL", key) == -1 then redis.call("PEXPIRE", key, timeToLive) end

local function write(verdict, ...)
  redis.call("HSET", key, ...)
  redis.call("PEXPIRE", key, timeToLive)
  return { verdict }
end
local newLeaseEnds = string.format("%.0f", now + lease)

if step == "claim" then
  if version then
    if heldFor ~= fingerprint then return { "Mismatch" } end
    if stored then return { "Completed", stored } end
    if tonumber(leaseEnds) > now then return { "Running" } end
    if takeOver ~= "true" then return { "Abandoned" } end
  else
    local free, evictsBy = readMemory(assumeNoEviction)
    if evictsBy then return { "MayEvict", evictsBy } end
    if free <= 0 then return { "Full" } end
    -- A caller may hold only as much as is still free.
    if tonumber(callerBytes) >= free then return { "QuotaExceeded" } end
  end
  return write("Claimed", "version", "1", "fingerprint", fingerprint, "token", token, "leaseEnds", newLeaseEnds)
end

if heldBy ~= token then return { "Lost" } end
if stored then return { "Held" } end
if step == "release" then
  redis.call("DEL", key)
  return { "Held" }
end
-- A full Redis lets a script go on once it has written, and allows this write. So a handler that has run is recorded.
redis.call("PEXPIRE", key, timeToLive)
if step == "renew" then return write("Held", "leaseEnds", newLeaseEnds) end
local fits = summary == "" or tonumber(callerBytes) < readMemory(assumeNoEviction)
return write("Held", "response", fits and response or summary)`
  }
).withReturnType<[verdict: string, value?: string]>()
