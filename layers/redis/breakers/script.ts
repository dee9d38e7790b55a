// The scripts behind shared breakers. They store records and counts. The replicas apply the thresholds.
//
// A breaker is one hash. Its field "all" holds the last override for every key, and "circuit" or "circuit:KEY" a
// `CircuitRecord`. "revision" counts the changes that replicas must read, starting from the time of the first.
// "changed:N" names the field that the latest revision with remainder N of 256 changed. Times are milliseconds on Redis's clock.
import type { Machine } from "../core.ts"
import { makeScript, type Script } from "../store/script.ts"

/** A mode that an operator set, stored as `order`. Of two, the later wins. */
export interface Override {
  readonly mode: Machine.Mode
  readonly at: number
}

/** That the replicas together opened or closed a circuit, stored as `verdict`. */
export interface Decision {
  /** Its revision. An operation names the decision that it is about, so that one which arrives after the next changes nothing. */
  readonly id: number
  readonly at: number
  /** Left out once the breaker has closed. */
  readonly openUntil?: number
  /** How many rounds of probes have failed in this outage. */
  readonly round: number
}

/** The probes that have ended since a decision, stored as `tally`. */
export interface ProbeResults {
  readonly calls: number
  readonly failed: number
  readonly slow: number
}

export interface CircuitRecord {
  readonly order?: Override
  /** For each replica that has opened, when its vote lapses. */
  readonly votes?: Readonly<Record<string, number>>
  readonly verdict?: Decision
  /** For each probe that is running, when its lease ends. */
  readonly probes?: Readonly<Record<string, number>>
  readonly tally?: ProbeResults
  /** When the record may go. One whose `order` differs from that for every key stays. */
  readonly expires: number
}

export type Operation =
  | { readonly op: "read" }
  /** With `openFor` 0, takes the vote back. */
  | { readonly op: "vote"; readonly replica: string; readonly openFor: number; readonly quorum: number }
  | {
      readonly op: "probe"
      readonly id: number
      readonly token: string
      readonly lease: number
      readonly slots: number
    }
  | { readonly op: "renew"; readonly id: number; readonly token: string; readonly lease: number }
  /** With no `tally`, gives the slot back. */
  | { readonly op: "report"; readonly id: number; readonly token: string; readonly tally: ProbeResults | undefined }
  /** With no `openFor`, closes. */
  | { readonly op: "conclude"; readonly id: number; readonly openFor: number | undefined }
  /** With no `at`, it takes Redis's time. */
  | { readonly op: "order"; readonly mode: Machine.Mode; readonly at: number | undefined }

export interface OperationResult {
  /**
   * "busy": no probe slot is free. "stale": the decision or override has been replaced. "full": the breaker has no room
   * for another key.
   */
  readonly result: "done" | "busy" | "stale" | "full"
  readonly tally?: ProbeResults
  /** When an override was set. */
  readonly at?: number
  /** Given when the records that follow bring the replica up to this revision. */
  readonly revision?: number
  /** Whether the records that follow are all that Redis has, and not only those that have changed. */
  readonly complete?: boolean
}

export const maxCircuits = 1_000
/** How long a decision is kept after its wait, and how long a reset, or a breaker that no replica runs, is kept. */
export const keptFor = { verdict: 600_000, order: 86_400_000 } as const

/**
 * Does one `Operation` on `field`. Replies with its `OperationResult`, and then names and values of fields: for a read,
 * those that changed after the revision `since`, and otherwise those that the operation is about.
 */
export const updateBreaker: Script = makeScript(`
local key, field, logSize = KEYS[1], request.field, 256
local now = math.floor(now / 1000)
if type(redis.pcall("HLEN", key)) == "table" then redis.call("DEL", key) end
local revision = tonumber(redis.call("HGET", key, "revision"))
local answer = { result = "done" }

local function decode(value)
  local readable, record = pcall(cjson.decode, value)
  return readable and type(record) == "table" and record or {}
end
local function timeOf(part) return part and part.at or 0 end
local function isCircuit(name) return string.sub(name, 1, 7) == "circuit" end
local all = decode(redis.call("HGET", key, "all")).order

local function hasExpired(record)
  local overrides = record.order and record.order.mode ~= (all and all.mode or "Closed")
  return not overrides and (record.expires or 0) <= now
end

-- The first revision is the time, so that revisions do not repeat after Redis has lost its data.
local function nextRevision()
  revision = (revision or now) + 1
  redis.call("HSET", key, "revision", string.format("%d", revision), "changed:" .. revision % logSize, field)
  return revision
end

local function save(record, keepFor)
  record.expires = math.max(record.expires or 0, now + keepFor)
  redis.call("HSET", key, field, cjson.encode(record))
  redis.call("PEXPIRE", key, ${keptFor.order})
end

-- Each new record clears away some expired ones.
local function hasRoom()
  if redis.call("HEXISTS", key, field) == 1 then return true end
  local sample = redis.call("HRANDFIELD", key, 16, "WITHVALUES")
  for i = 1, #sample, 2 do
    if isCircuit(sample[i]) and hasExpired(decode(sample[i + 1])) then redis.call("HDEL", key, sample[i]) end
  end
  return redis.call("HLEN", key) < ${maxCircuits} + logSize + 2
end

local function countLive(leases)
  local count = 0
  for holder, ends in pairs(leases) do
    if ends > now then count = count + 1 else leases[holder] = nil end
  end
  return count
end

local function saveDecision(record, openFor, round)
  record.verdict = { id = nextRevision(), at = now, openUntil = openFor and now + openFor, round = round }
  record.votes, record.probes, record.tally = nil, nil, nil
  save(record, (openFor or 0) + ${keptFor.verdict})
end

local op = request.op
local record = op == "read" and {} or decode(redis.call("HGET", key, field))
if field ~= "all" and hasExpired(record) then record = {} end
local isOpen = record.verdict and record.verdict.openUntil

if op == "order" then
  local latest = math.max(timeOf(all), timeOf(record.order))
  answer.at = request.at or math.max(now, latest + 1)
  if answer.at <= latest then
    answer.result = "stale"
  elseif field ~= "all" and not hasRoom() then
    answer.result = "full"
  else
    local order = { mode = request.mode, at = answer.at }
    if field == "all" then
      all = order
      local fields = redis.call("HGETALL", key)
      for i = 1, #fields, 2 do
        local other = isCircuit(fields[i]) and decode(fields[i + 1])
        local newer = other and request.at and math.max(timeOf(other.order), timeOf(other.verdict)) > order.at
        if other and not newer then redis.call("HDEL", key, fields[i]) end
      end
    end
    nextRevision()
    save({ order = order }, ${keptFor.order})
  end
elseif op == "vote" then
  local votes = record.votes or {}
  if isOpen or (request.openFor == 0 and not votes[request.replica]) then
    answer.result = "stale"
  elseif not hasRoom() then
    answer.result = "full"
  else
    -- A vote lasts a little longer than the wait, so that the next failed probe renews it in time.
    local lasts = request.openFor > 0 and request.openFor + 1000 or 0
    votes[request.replica], record.votes = now + lasts, votes
    local hasQuorum = countLive(votes) >= request.quorum and lasts > 0
    if hasQuorum then saveDecision(record, request.openFor, 0) else save(record, lasts) end
  end
elseif op ~= "read" and not (isOpen and record.verdict.id == request.id) then
  answer.result = "stale"
elseif op == "conclude" then
  saveDecision(record, request.openFor, record.verdict.round + 1)
elseif op ~= "read" then
  local probes, tally = record.probes or {}, record.tally or { calls = 0, failed = 0, slow = 0 }
  local running = countLive(probes)
  record.probes, record.tally, answer.tally = probes, tally, tally
  local free = op == "probe" and now >= record.verdict.openUntil and running + tally.calls < request.slots
  if free or (op == "renew" and probes[request.token]) then
    probes[request.token] = now + request.lease
    save(record, request.lease + ${keptFor.verdict})
  elseif op == "report" and probes[request.token] then
    probes[request.token] = nil
    for name, count in pairs(request.tally or {}) do tally[name] = tally[name] + count end
    save(record, 0)
  else
    answer.result = "busy"
  end
end

local changed = { [field] = true }
if op == "read" then
  answer.revision, changed = revision or 0, {}
  local missed = answer.revision - request.since
  answer.complete = missed < 0 or missed > logSize
  for n = request.since + 1, answer.complete and 0 or answer.revision do
    local name = redis.call("HGET", key, "changed:" .. n % logSize)
    if not name or name == "all" then answer.complete = true break end
    changed[name] = true
  end
elseif field == "all" then
  answer.revision, answer.complete = revision or 0, true
end
table.insert(lines, cjson.encode(answer))

local function addRecord(name, value)
  if value and (string.find(value, '"order":', 1, true) or string.find(value, '"verdict":', 1, true)) then
    table.insert(lines, name)
    table.insert(lines, value)
  end
end
if answer.complete then
  local fields = redis.call("HGETALL", key)
  for i = 1, #fields, 2 do addRecord(fields[i], fields[i + 1]) end
else
  for name in pairs(changed) do addRecord(name, redis.call("HGET", key, name)) end
end
`)

/** Replies with the revision of each breaker, and keeps those that are in use from expiring. */
export const readRevisions: Script = makeScript(`
for _, key in ipairs(KEYS) do
  local revision = redis.pcall("HGET", key, "revision")
  if type(revision) == "string" and redis.call("PTTL", key) < ${keptFor.order - keptFor.verdict} then
    redis.call("PEXPIRE", key, ${keptFor.order})
  end
  table.insert(lines, type(revision) == "string" and tonumber(revision) and revision or "0")
end
`)
