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
 * Flat, since every table costs the script time. For each key: pairs of a count of calls and their cost, and then `endOfKey`.
 * A cost is a number, or one for each limit. A key's calls are granted up to the first that does not fit every limit.
 */
export type Runs = Array<number | ReadonlyArray<number>>

/** The common limits come first. So do their Redis keys, and then each key's own. */
export const requestOf = (
  commonCount: number,
  limits: ReadonlyArray<LimitSettings>,
  runs: Runs,
  adjustments?: Adjustments
): unknown => [commonCount, limits.flatMap(terms), runs, adjustments ?? false]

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
local stored, written, nowText = redis.call("MGET", unpack(KEYS)), {}, lines[1]
local limitCount, opened, place, cursor = #limits / 3, 0, 0, 1
-- For each limit around the innermost: what it had free, and what this command has taken from it.
local room, taken = limitCount > 1 and {}, limitCount > 1 and {}
local lineCount = 1 + #KEYS

-- Formatting is slow, and the same few numbers come again and again.
local text = setmetatable({}, { __index = function(known, n)
  local formatted = string.format(n % 1 == 0 and n < 2^53 and "%d" or "%.17g", n)
  known[n] = formatted
  return formatted
end })

-- Reads one limit, opens the limits after it, and on the way back is charged what was granted. So all of a call's
-- limits are charged, or none. It is one function since Redis makes each anew for every command.
local function charge(index)
  opened = opened + 1
  local slot, key = opened, KEYS[opened]
  local limit, per, burst = limits[3 * index - 2], limits[3 * index - 1], limits[3 * index]
  local value, changed, older, newer = written[key] or stored[slot], false, "", ""
  local _, from, spent, at, atText, last
  if value then
    _, from, spent, atText, last = value:find("^(%d%S*) (%d+) (%d%S*)")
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
      local _, stop, entryAt, cost = value:find("^ (%d+) (%S+)", from + 1)
      if not stop or entryAt + 0 > now - per then break end
      spent, from = math.max(0, spent - (tonumber(cost) or 0)), stop
    end
    older = value:sub(from + 1)
  end

  local cost = 0
  if adjustments then
    for _, adjustment in ipairs(adjustments[text[slot]] or {}) do
      local difference, takenAt = adjustment[1], adjustment[2]
      if difference > 0 then
        cost = cost + difference
      elseif burst > 0 or takenAt > now - per then
        -- What a bucket has refilled since may have been spent by others, so that part is not given a second time.
        local left = math.max(0, -difference - (burst > 0 and math.max(0, now - takenAt) * limit / per or 0))
        -- The charge comes out of the oldest entries that can hold it.
        older = older:gsub(" (%d+) (%S+)", function(entryAt, held)
          held = tonumber(held) or 0
          local back = entryAt + 0 >= takenAt and math.min(left, held) or 0
          left, spent = left - back, spent - back
          return held > back and " " .. entryAt .. " " .. text[held - back] or ""
        end)
        local back = math.min(left, last)
        spent, last, changed = math.max(0, spent - back), last - back, true
      end
    end
  end

  local free = (burst > 0 and burst or limit) - spent + 1e-9
  if index < limitCount then
    room[index], taken[index] = free, cost
    repeat charge(index + 1) until index ~= commonCount or not runs[cursor]
    cost = taken[index]
  else
    local granted, stopped = 0, false
    while runs[cursor] ~= ${endOfKey} do
      local count, costs = runs[cursor], runs[cursor + 1]
      local fit, same = stopped and 0 or count, type(costs) == "number" and costs
      for i = 1, index do
        local each, left = same or costs[i], i == index and free - cost or room[i] - taken[i]
        if each * fit > left then fit = left > 0 and math.floor(left / each) or 0 end
      end
      for i = 1, index - 1 do taken[i] = taken[i] + fit * (same or costs[i]) end
      cost, granted, stopped, cursor = cost + fit * (same or costs[index]), granted + fit, fit < count, cursor + 2
    end
    place, cursor = place + 1, cursor + 1
    if stopped then lines[lineCount + 1], lines[lineCount + 2], lineCount = text[place], text[granted], lineCount + 2 end
  end

  if cost > 0 then
    -- An entry of less than a 64th of the limit takes in the next calls of its eighth of the period, and their time.
    -- That bounds the log, and holds back no more than that 64th. Nothing is ever freed early.
    local shares = at == now or (last * 64 < limit and at > now - now % (per / 8))
    if last > 0 and not shares then newer, last = " " .. atText .. " " .. text[last], 0 end
    spent, at, atText, last, changed = spent + cost, now, nowText, last + cost, true
  end

  local current = text[spent] .. " " .. atText .. " " .. text[last] .. older .. newer
  local matters = burst > 0 and spent * per / limit or at - now + per
  local millis = matters < 2^52 and math.floor(matters / 1000) + 2 or 2^43
  if changed then
    written[key] = current
    redis.call("PSETEX", key, text[millis], current)
  elseif value and redis.call("PTTL", key) < math.max(0, millis - 5) then
    redis.call("PEXPIRE", key, text[millis])
  end
  lines[slot + 1] = current
end

repeat charge(1) until not runs[cursor]
`)
