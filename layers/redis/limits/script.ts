// The script that charges rate limits, and the value that it keeps for each: "SPENT AT LAST" and then " AT COST" for
// each older entry of the log, oldest first. Times are microseconds on Redis's clock. A token bucket is a log of one
// entry, so a limit that is changed from one kind to the other keeps what was spent.
import * as Arr from "effect/Array"
import type { LimitSettings } from "../core.ts"
import { makeScript, type Script } from "../store/script.ts"

// JSON has no infinity, and one script that fails takes every limit off Redis.
const terms = ({ limit, per, burst }: LimitSettings): ReadonlyArray<number> => [
  limit,
  Math.min(per * 1000, Number.MAX_VALUE),
  burst ?? 0
]

/** A further charge or, if it is negative, a refund of a charge that was made at this time. */
export type Adjustment = readonly [difference: number, chargedAt: number]

/** By the place of their Redis key in the command, from 1. */
export type Adjustments = Record<number, ReadonlyArray<Adjustment>>

/**
 * Flat, since every table costs the script time. For each key: pairs of a cost and a count of calls, and then `endOfKey`.
 * A cost is a number, or one for each limit. A key's calls are granted up to the first that does not fit every limit.
 */
export type Runs = Array<number | ReadonlyArray<number>>

/** The common limits come first. So do their Redis keys, and then each key's own. */
export const requestOf = (
  commonCount: number,
  limits: ReadonlyArray<LimitSettings>,
  runs: Runs,
  adjustments: Adjustments
): unknown => [commonCount, limits.map(terms), runs, adjustments]

export const endOfKey = -1

/** The entries of a value, oldest first. */
export const entriesOf = (value: string): Array<{ readonly at: number; readonly cost: number }> => {
  const [spent = 0, lastAt = 0, , ...older] = value.split(" ").map(Number)
  const entries = Arr.chunksOf(older, 2).map(([at, cost = 0]) => ({ at, cost }))
  // Redis decides by SPENT, so the entries must add up to it, whatever rounding has done.
  const cost = entries.reduce((rest, entry) => rest - entry.cost, spent)
  return [...entries, { at: lastAt, cost }].filter((entry) => entry.cost > 0)
}

/**
 * Says the value of each Redis key. Then, for each key of the request that is not granted all of its calls, it says the
 * key's place and how many are.
 */
export const chargeLimits: Script = makeScript(`
local commonCount, limits, runs, adjustments = request[1], request[2], request[3], request[4]
local keys, call, find, floor, tonumber = KEYS, redis.call, string.find, math.floor, tonumber
local stored, written, nowText = call("MGET", unpack(keys)), {}, lines[1]
local opened, place, cursor = 0, 0, 1
-- For each limit that is open: what it had free, and what this command has taken from it.
local room, taken, limitCount, adjusted = {}, {}, #limits, next(adjustments)
lineCount = lineCount + #keys

-- Formatting is slow, and the same few numbers come again and again.
local text = setmetatable({}, { __index = function(known, n)
  known[n] = string.format(n % 1 == 0 and n < 2^53 and "%d" or "%.17g", n)
  return known[n]
end })

-- Takes a charge back from the oldest entries that can hold it.
local function refund(left, takenAt, spent, last, older)
  older = string.gsub(older, " (%d+) (%S+)", function(at, held)
    held = tonumber(held) or 0
    local back = tonumber(at) >= takenAt and math.min(left, held) or 0
    left, spent = left - back, spent - back
    return held > back and " " .. at .. " " .. text[held - back] or ""
  end)
  local back = math.min(left, last)
  return math.max(0, spent - back), last - back, older
end

local function grant()
  local granted, stopped = 0, false
  while runs[cursor] ~= ${endOfKey} do
    local costs, count = runs[cursor], runs[cursor + 1]
    local fit, each = stopped and 0 or count, type(costs) == "number" and costs
    for i = 1, limitCount do
      local cost, free = each or costs[i], room[i] - taken[i]
      if cost * fit > free then fit = free > 0 and floor(free / cost) or 0 end
    end
    for i = 1, limitCount do taken[i] = taken[i] + fit * (each or costs[i]) end
    granted, stopped, cursor = granted + fit, fit < count, cursor + 2
  end
  cursor = cursor + 1
  if stopped then addLine(text[place]) addLine(text[granted]) end
end

local charge
local function chargeEachKey()
  while runs[cursor] do
    place = place + 1
    charge(commonCount + 1)
  end
end

-- Reads one limit, opens the limits after it, and on the way back is charged what was granted. So all of a call's
-- limits are charged, or none.
function charge(index)
  opened = opened + 1
  local slot, key, terms = opened, keys[opened], limits[index]
  local limit, per, burst = terms[1], terms[2], terms[3]
  local value, changed, older, newer = written[key] or stored[slot], false, "", ""
  local _, from, spent, at, atText, last
  if value then
    _, from, spent, atText, last = find(value, "^(%d%S*) (%d+) (%d%S*)")
    -- Reading a number is slow too, and tonumber reads it twice.
    local single = spent == last
    spent, at = tonumber(spent), from and atText + 0
    last = single and spent or tonumber(last)
  end

  if not (spent and last) or (burst == 0 and at <= now - per) then
    -- A value that is missing or cannot be read is a limit with nothing spent.
    spent, at, atText, last = 0, now, nowText, 0
  elseif at > now then
    -- Redis's clock has stepped back. What was spent then counts as spent now.
    at, atText, last, changed = now, nowText, spent, true
  elseif burst > 0 then
    spent = math.max(0, spent - (now - at) * limit / per)
    at, atText, last = now, nowText, spent
  elseif from < #value then
    while true do
      local _, stop, entryAt, cost = find(value, "^ (%d+) (%S+)", from + 1)
      if not stop or entryAt + 0 > now - per then break end
      spent, from = math.max(0, spent - (tonumber(cost) or 0)), stop
    end
    older = string.sub(value, from + 1)
  end

  local debt, list = 0, adjusted and adjustments[text[slot]]
  for i = 1, list and #list or 0 do
    local difference, takenAt = list[i][1], list[i][2]
    if difference > 0 then
      debt = debt + difference
    elseif burst > 0 or takenAt > now - per then
      -- What a bucket has refilled since may have been spent by others, so that part is not given a second time.
      local refilled = burst > 0 and math.max(0, now - takenAt) * limit / per or 0
      spent, last, older = refund(math.max(0, -difference - refilled), takenAt, spent, last, older)
      changed = true
    end
  end

  room[index], taken[index] = (burst > 0 and burst or limit) - spent + 1e-9, debt
  if index == commonCount then chargeEachKey() elseif index < limitCount then charge(index + 1) else grant() end

  local cost = taken[index]
  if cost > 0 then
    -- An entry of less than a 64th of the limit takes in the next calls of its eighth of the period, and their time.
    -- That bounds the log, and holds back no more than that 64th. Nothing is ever freed early.
    local shares = at == now or (last * 64 < limit and at > now - now % (per / 8))
    if last > 0 and not shares then newer, last = " " .. atText .. " " .. text[last], 0 end
    spent, at, atText, last, changed = spent + cost, now, nowText, last + cost, true
  end

  local current = text[spent] .. " " .. atText .. " " .. text[last] .. older .. newer
  local matters = burst > 0 and spent * per / limit or at - now + per
  local millis = matters < 2^52 and floor(matters / 1000) + 2 or 2^43
  if changed then
    written[key] = current
    call("PSETEX", key, text[millis], current)
  elseif value and call("PTTL", key) < math.max(0, millis - 5) then
    call("PEXPIRE", key, text[millis])
  end
  lines[slot + 1] = current
end

if commonCount > 0 then charge(1) else chargeEachKey() end
`)
