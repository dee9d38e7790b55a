// The script that charges rate limits, and the value that it keeps for each: "SPENT AT LAST" and then " AT COST" for
// each older entry of the log, oldest first. Times are microseconds on Redis's clock. A token bucket is a log of one
// entry, so a limit that is changed from one kind to the other keeps what was spent.
import * as Arr from "effect/Array"
import type { LimitSettings } from "../../../src/internal/options/settings.ts"
import { makeScript, type Script } from "../link/script.ts"

/** What is asked for one key. Both lists are flat pairs. */
export type Ask = readonly [
  /** Cost and count: calls in order, granted up to the first that does not fit every limit. */
  runs: ReadonlyArray<number>,
  /** Cost and time: charges to undo. */
  refunds: ReadonlyArray<number>
]

const terms = ({ limit, per, burst }: LimitSettings): ReadonlyArray<number> => [limit, per * 1000, burst ?? 0]

/** The keys that go with it are those of the common limits, and then each ask's own. */
export const requestOf = (
  common: ReadonlyArray<LimitSettings>,
  own: ReadonlyArray<LimitSettings>,
  asks: ReadonlyArray<Ask>
): unknown => [common.map(terms), own.map(terms), asks]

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
local commonTerms, ownTerms, asks = request[1], request[2], request[3]
local stored, written, opened = redis.call("MGET", unpack(KEYS)), {}, 0
local floor, min, max, format = math.floor, math.min, math.max, string.format

local function number(n) return format(n % 1 == 0 and n < 2^53 and "%d" or "%.17g", n) end

local function expire(meter)
  local horizon, from = now - meter.per, 1
  if meter.at <= horizon then meter.spent, meter.last, meter.older = 0, 0, "" end
  while true do
    local _, stop, at, cost = string.find(meter.older, "^ (%d+) (%S+)", from)
    if not stop or tonumber(at) > horizon then break end
    meter.spent, from = max(0, meter.spent - (tonumber(cost) or 0)), stop + 1
  end
  meter.older = string.sub(meter.older, from)
end

-- A value that is missing or cannot be read is a limit with nothing spent.
local function open(terms)
  opened = opened + 1
  local limit, per, burst = terms[1], terms[2], terms[3]
  local meter = { key = KEYS[opened], limit = limit, per = per, burst = burst, spent = 0, at = now, last = 0, older = "" }
  local value = written[meter.key] or stored[opened]
  if not value then return meter end
  meter.existed = true
  local spent, at, last, older = string.match(value, "^([%d.e+-]+) (%d+) ([%d.e+-]+)(.*)$")
  spent, at, last = tonumber(spent), tonumber(at), tonumber(last)
  if not (spent and last) then return meter end
  if burst > 0 or at > now then
    -- A time in the future means that the clock has stepped back. What was spent then counts as spent now.
    meter.spent = max(0, spent - max(0, now - at) * limit / per)
    meter.last, meter.changed = meter.spent, at > now
  else
    meter.spent, meter.at, meter.last, meter.older = spent, at, last, older
    expire(meter)
  end
  return meter
end

local function take(meter, cost)
  -- Once the log is long, calls in the same 64th of the period share an entry, stamped with the latest. That bounds
  -- the value's size, and frees their cost a little late, never early.
  local grain = meter.per / 64
  local shares = meter.at == now or (#meter.older > 640 and floor(meter.at / grain) == floor(now / grain))
  if meter.last > 0 and not shares then
    meter.older, meter.last = format("%s %d %s", meter.older, meter.at, number(meter.last)), 0
  end
  meter.spent, meter.at, meter.last, meter.changed = meter.spent + cost, now, meter.last + cost, true
end

local function refund(meter, cost, takenAt)
  if meter.burst == 0 and takenAt <= now - meter.per then return end
  local left = cost
  meter.older = string.gsub(meter.older, " (%d+) (%S+)", function(at, held)
    if left == 0 or tonumber(at) < takenAt then return end
    local back = min(left, tonumber(held) or 0)
    left = left - back
    return format(" %s %s", at, number((tonumber(held) or 0) - back))
  end)
  local back = min(left, meter.last)
  meter.spent, meter.last, meter.changed = max(0, meter.spent - (cost - left) - back), meter.last - back, true
end

local function close(meter)
  local value = format("%s %d %s%s", number(meter.spent), meter.at, number(meter.last), meter.older)
  local matters = meter.burst > 0 and meter.spent * meter.per / meter.limit or meter.at + meter.per - now
  local millis = min(floor(matters / 1000) + 2, 2^50)
  if meter.changed then
    written[meter.key] = value
    redis.call("SET", meter.key, value, "PX", format("%d", millis))
  elseif meter.existed and redis.call("PTTL", meter.key) < millis - 5 then
    redis.call("PEXPIRE", meter.key, format("%d", millis))
  end
  say(value)
end

local meters, commonCount = {}, #commonTerms
for i = 1, commonCount do meters[i] = open(commonTerms[i]) end
for _, ask in ipairs(asks) do
  local runs, refunds, granted = ask[1], ask[2], 0
  for i = 1, #ownTerms do meters[commonCount + i] = open(ownTerms[i]) end
  for i = 1, #refunds, 2 do
    for m = 1, #meters do refund(meters[m], refunds[i], refunds[i + 1]) end
  end
  local room, charge = math.huge, 0
  for m = 1, #meters do
    local meter = meters[m]
    room = min(room, (meter.burst > 0 and meter.burst or meter.limit) - meter.spent + 1e-9)
  end
  for i = 1, #runs, 2 do
    local cost, count = runs[i], runs[i + 1]
    local fit = room < charge and 0 or cost == 0 and count or min(count, floor((room - charge) / cost))
    granted, charge = granted + fit, charge + fit * cost
    if fit < count then break end
  end
  if charge > 0 then
    for m = 1, #meters do take(meters[m], charge) end
  end
  say(format("%d", granted))
  for m = commonCount + 1, #meters do close(meters[m]) end
end
for m = 1, commonCount do close(meters[m]) end
`)
