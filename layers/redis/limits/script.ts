// The script that charges rate limits, and the value that it keeps for each: "SPENT AT LAST" and then " AT COST" for
// each older entry of the log, oldest first. Times are microseconds on Redis's clock. A token bucket is a log of one
// entry, so a limit that is changed from one kind to the other keeps what was spent.
import * as Arr from "effect/Array"
import type { LimitSettings } from "../../../src/internal/options/settings.ts"
import { makeScript, type Script } from "../link/script.ts"

const terms = ({ limit, per, burst }: LimitSettings): ReadonlyArray<number> => [limit, per * 1000, burst ?? 0]

/**
 * `asks` is flat, since every table costs the script time. For each key it has two lists of pairs, each after its
 * length: cost and count, for calls in order, which are granted up to the first that does not fit every limit; and
 * cost and time, for charges to undo. The Redis keys are those of the common limits, and then each key's own.
 */
export const requestOf = (
  common: ReadonlyArray<LimitSettings>,
  own: ReadonlyArray<LimitSettings>,
  asks: ReadonlyArray<number>
): unknown => [common.length, [...common, ...own].map(terms), asks]

/** The entries of a value, oldest first. */
export const entriesOf = (value: string): Array<{ readonly at: number; readonly cost: number }> => {
  const [spent = 0, lastAt = 0, , ...older] = value.split(" ").map(Number)
  const entries = Arr.chunksOf(older, 2).map(([at, cost = 0]) => ({ at, cost }))
  // Redis decides by SPENT, so the entries must add up to it, whatever rounding has done.
  const cost = entries.reduce((rest, entry) => rest - entry.cost, spent)
  return [...entries, { at: lastAt, cost }].filter((entry) => entry.cost > 0)
}

/** Says, for each ask, how many calls it grants and then its own limits' values; and last the common limits' values. */
export const chargeLimits: Script = makeScript(`
local commonCount, meters, asks = request[1], request[2], request[3]
local stored, written, opened = redis.call("MGET", unpack(KEYS)), {}, 0
local floor, find, sub, format, tonumber = math.floor, string.find, string.sub, string.format, tonumber
local nowText, texts = lines[1], {}

-- Formatting is the slowest thing here, and the same few numbers come again and again.
local function text(n)
  local known = texts[n]
  if known then return known end
  texts[n] = format(n % 1 == 0 and n < 2^53 and "%d" or "%.17g", n)
  return texts[n]
end

-- One table for each limit, loaded with each key's value in turn.
for m, terms in ipairs(meters) do
  local limit, per, burst = terms[1], terms[2], terms[3]
  meters[m] = {
    limit = limit, per = per, isBucket = burst > 0, capacity = burst > 0 and burst or limit, key = "",
    existed = false, changed = false, spent = 0, at = now, atText = nowText, last = 0, older = "", newer = ""
  }
end

-- A value that is missing or cannot be read is a limit with nothing spent.
local function open(meter)
  opened = opened + 1
  local key = KEYS[opened]
  local value, _, from, spent, at, atText, last = written[key] or stored[opened]
  meter.key, meter.existed, meter.changed, meter.older, meter.newer = key, value ~= false, false, "", ""
  if value then
    _, from, spent, atText, last = find(value, "^(%d%S*) (%d+) (%d%S*)")
    spent, at, last = tonumber(spent), tonumber(atText), tonumber(last)
  end
  if not (spent and last) or (not meter.isBucket and at <= now - meter.per) then
    spent, at, atText, last = 0, now, nowText, 0
  elseif at > now then
    -- Redis's clock has stepped back. What was spent then counts as spent now.
    at, atText, last, meter.changed = now, nowText, spent, true
  elseif meter.isBucket then
    spent = math.max(0, spent - (now - at) * meter.limit / meter.per)
    at, atText, last = now, nowText, spent
  else
    while true do
      local _, stop, entryAt, cost = find(value, "^ (%d+) (%S+)", from + 1)
      if not stop or tonumber(entryAt) > now - meter.per then break end
      spent, from = math.max(0, spent - (tonumber(cost) or 0)), stop
    end
    meter.older = sub(value, from + 1)
  end
  meter.spent, meter.at, meter.atText, meter.last = spent, at, atText, last
end

local function take(meter, cost)
  -- An entry of less than a 64th of the limit takes in the next calls of its eighth of the period, and their time.
  -- That bounds the log, and holds back no more than that 64th. Nothing is ever freed early.
  local eighth = meter.per / 8
  local shares = meter.at == now or (meter.last * 64 < meter.limit and meter.at > now - now % eighth)
  if meter.last > 0 and not shares then
    meter.newer, meter.last = " " .. meter.atText .. " " .. text(meter.last), 0
  end
  meter.spent, meter.last, meter.changed = meter.spent + cost, meter.last + cost, true
  meter.at, meter.atText = now, nowText
end

local function refund(meter, cost, takenAt)
  if not meter.isBucket and takenAt <= now - meter.per then return end
  local left = cost
  meter.older = string.gsub(meter.older .. meter.newer, " (%d+) (%S+)", function(at, held)
    held = tonumber(held) or 0
    if left == 0 or tonumber(at) < takenAt then return end
    local back = math.min(left, held)
    left = left - back
    return held > back and " " .. at .. " " .. text(held - back) or ""
  end)
  local back = math.min(left, meter.last)
  meter.spent, meter.last = math.max(0, meter.spent - (cost - left) - back), meter.last - back
  meter.newer, meter.changed = "", true
end

local function close(meter)
  local value = text(meter.spent) .. " " .. meter.atText .. " " .. text(meter.last) .. meter.older .. meter.newer
  local matters = meter.isBucket and meter.spent * meter.per / meter.limit or meter.at - now + meter.per
  local millis = matters < 2^52 and floor(matters / 1000) + 2 or 2^43
  if meter.changed then
    written[meter.key] = value
    redis.call("PSETEX", meter.key, text(millis), value)
  elseif meter.existed and redis.call("PTTL", meter.key) < math.max(0, millis - 5) then
    redis.call("PEXPIRE", meter.key, text(millis))
  end
  say(value)
end

local meterCount, cursor = #meters, 1
for m = 1, commonCount do open(meters[m]) end
while asks[cursor] do
  local runsFrom, runsTo = cursor + 1, cursor + asks[cursor]
  cursor = runsTo + 2 + asks[runsTo + 1]
  local room, charge, granted = math.huge, 0, 0
  for m = 1, meterCount do
    local meter = meters[m]
    if m > commonCount then open(meter) end
    for i = runsTo + 2, cursor - 1, 2 do refund(meter, asks[i], asks[i + 1]) end
    local left = meter.capacity - meter.spent + 1e-9
    if left < room then room = left end
  end
  for i = runsFrom, runsTo, 2 do
    local cost, count = asks[i], asks[i + 1]
    local fit = charge + cost * count <= room and count or room < charge and 0 or floor((room - charge) / cost)
    granted, charge = granted + fit, charge + fit * cost
    if fit < count then break end
  end
  say(text(granted))
  for m = 1, meterCount do
    if charge > 0 then take(meters[m], charge) end
    if m > commonCount then close(meters[m]) end
  end
end
for m = 1, commonCount do close(meters[m]) end
`)
