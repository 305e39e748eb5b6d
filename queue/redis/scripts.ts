import type { Result } from "ioredis";
import type { Counts } from "./progress.js";

// Every script takes the meta key first, and first in ARGV what its process has seen of the store (see
// progress.ts), so none writes to a store that was swapped or has gone back.
const PRELUDE = `
local id, writer, seenEpoch, seenWrites, seenOwn = string.match(ARGV[1], '^(%S+) (%S+) (%d+) (%d+) (%d+)$')
local ownField = 'writes:' .. writer
local meta = redis.call('HMGET', KEYS[1], 'store', 'epoch', 'writes', ownField)
if meta[1] ~= id then return {{'swapped'}} end
local epoch, writes, own = tonumber(meta[2]) or 0, tonumber(meta[3]) or 0, tonumber(meta[4]) or 0
seenEpoch = tonumber(seenEpoch)
local wentBack = epoch < seenEpoch
  or epoch == seenEpoch and (writes < tonumber(seenWrites) or own < tonumber(seenOwn))
local function countWrite()
  writes, own = writes + 1, own + 1
  redis.call('HSET', KEYS[1], 'writes', writes, ownField, own)
end
local function freed(owner) return (string.gsub(owner, '^%S+ %d+ ', '- 0 ')) end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

const UNLESS_WENT_BACK = "if wentBack then return {{'went-back'}} end";

/** `#!lua` makes Redis refuse a whole script up front when it is read-only, or full unless `evenIfFull`. */
function script(body: string, { evenIfFull = false, guard = UNLESS_WENT_BACK } = {}) {
  const lua = `#!lua${evenIfFull ? " flags=allow-oom" : ""}${PRELUDE}${guard}
local reply = (function() ${body} end)()
return {reply, {epoch, writes, own}}`;
  return { lua };
}

/**
 * KEYS[2]: the ownership record. KEYS[3]: for each agent, the numbers of its last commit that was applied and of the
 * last that was used up. ARGV[2]: this commit's number. Each further argument is one agent's part, as words that
 * each end with a NUL: how many words there are; the commit that it must follow; how many leases it needs, and each
 * one's field and token, the agent's first; how many keys it writes, and each one's index and type; and then its
 * commands, each as name, key index, argument count, arguments. Gives a reply for each part.
 */
const commit = `
local number, counted = tonumber(ARGV[2]), false
local find, sub = string.find, string.sub
local function apply(text)
  local words, total, from, length = {}, 0, 1, #text
  while from <= length do
    local stop = find(text, '\\0', from, true)
    total = total + 1
    words[total], from = sub(text, from, stop - 1), stop + 1
  end
  if total ~= tonumber(words[1]) then return {'malformed'} end
  local agent, at = words[4], 4
  for _ = 1, tonumber(words[3]) do
    if redis.call('HGET', KEYS[2], words[at]) ~= words[at + 1] then return {'deposed'} end
    at = at + 2
  end
  local landed, used = string.match(redis.call('HGET', KEYS[3], agent) or '', '^(%S+) (%d+)$')
  landed = landed or '0'
  if number <= (tonumber(used) or 0) then return {'out-of-order'} end
  if words[2] == 'read-back' then
    -- A lost commit may still be on its way, and must not land after this.
    redis.call('HSET', KEYS[3], agent, landed .. ' ' .. ARGV[2])
    return {'landed', landed}
  end
  if words[2] ~= landed then return {'out-of-order'} end
  local keyCount = tonumber(words[at])
  at = at + 1
  for _ = 1, keyCount do
    local key = KEYS[tonumber(words[at])]
    local found = redis.call('TYPE', key).ok
    if found ~= 'none' and found ~= words[at + 1] then return {'wrong-type', key} end
    at = at + 2
  end
  redis.call('HSET', KEYS[3], agent, ARGV[2] .. ' ' .. ARGV[2])
  if keyCount > 0 and not counted then counted = true; countWrite() end
  while at <= total do
    local name, key, count = words[at], KEYS[tonumber(words[at + 1])], tonumber(words[at + 2])
    local result = redis.pcall(name, key, unpack(words, at + 3, at + 2 + count))
    if type(result) == 'table' and result.err then
      -- Earlier writes stay, so the holder's memory is no longer the truth. No commit can follow this number.
      redis.call('HSET', KEYS[3], agent, '-1 ' .. ARGV[2])
      return {'half-applied', name .. ' ' .. key}
    end
    at = at + 3 + count
  end
  return {'landed', ARGV[2]}
end
local replies = {'ran'}
for i = 3, #ARGV do replies[i - 1] = apply(ARGV[i]) end
return replies
`;

/**
 * KEYS[2..5]: see WHO_RUNS. A replica's entry is "deadline beat", and all its leases last while it has one.
 * ARGV[2]: the request, as JSON. ARGV[3]: the process's time. ARGV[4]: its report, if that has changed.
 * Gives the other replicas, and the owners that were asked about, or all if another process has changed any.
 */
const heartbeat = `
local ask = cjson.decode(ARGV[2])
local function entryOf(replica)
  local deadline, beat = string.match(redis.call('HGET', KEYS[2], replica) or '', '^(%d+) (%d+)$')
  return tonumber(deadline), tonumber(beat)
end
local function unlist(replica)
  redis.call('HDEL', KEYS[2], replica)
  redis.call('HDEL', KEYS[3], replica)
end
local lastBeat = select(2, entryOf(ask.id)) or 0
if lastBeat >= ask.beat then return {'overtaken'} end
redis.call('HSET', KEYS[1], 'time', now .. ' ' .. ARGV[3])
redis.call('HSET', KEYS[2], ask.id, (now + ask.leaseMs) .. ' ' .. ask.beat)
if ARGV[4] then redis.call('HSET', KEYS[3], ask.id, ARGV[4]) end
if ask.leaseMs == 0 then unlist(ask.id) end
for _, gone in ipairs(ask.evict) do
  if (entryOf(gone[1]) or 0) == gone[2] then unlist(gone[1]) end
end

local version = redis.call('HGET', KEYS[4], 'version') or ''
local isWhole, entries = version ~= ask.version, {}
local function ownerOf(field) return redis.call('HGET', KEYS[4], field) or '' end
local function setOwner(field, value)
  version = ask.id .. ':' .. ask.beat
  redis.call('HSET', KEYS[4], field, value, 'version', version)
end
local function tell(field)
  entries[#entries + 1] = field
  entries[#entries + 1] = ownerOf(field)
end
for _, free in ipairs(ask.free) do
  if ownerOf(free[1]) == free[2] then setOwner(free[1], freed(free[2])) end
  tell(free[1])
end
for _, take in ipairs(ask.take) do
  local field, agent = take[1], take[2]
  local holder, beat = string.match(ownerOf(field), '^(%S+) (%d+) ')
  local isFree = not holder or not entryOf(holder) or holder == ask.id and tonumber(beat) < ask.beat
  if isFree and (field == agent or string.match(ownerOf(agent), '^%S+') == ask.id) then
    setOwner(field, ask.id .. ' ' .. ask.beat .. ' ' .. agent)
    redis.call('HDEL', KEYS[5], field)
  end
  tell(field)
end
if isWhole then entries = redis.call('HGETALL', KEYS[4]) end

local others = {}
for _, replica in ipairs(redis.call('HKEYS', KEYS[2])) do
  if replica ~= ask.id then
    others[#others + 1] = {replica, entryOf(replica) or 0, redis.call('HGET', KEYS[3], replica) or ''}
  end
end
local handOvers = redis.call('HGET', KEYS[1], 'handed-over') or ''
return {'ran', now, lastBeat, others, version, isWhole and 1 or 0, entries, handOvers}
`;

/** The one unfenced write: appends ARGV[2..] to the list KEYS[2], for the lease's holder to take in. */
const handOver = `
countWrite()
redis.call('HSET', KEYS[1], 'handed-over', epoch .. ':' .. writes)
for i = 2, #ARGV do redis.call('RPUSH', KEYS[2], ARGV[i]) end
return {'landed'}
`;

/**
 * Starts a new epoch (ARGV[2]) on a store that has gone back. Every lease in KEYS[2] is ended. KEYS[3..] are the
 * agents' modes, whose entry ARGV[3] becomes ARGV[4].
 */
const startAnew = `
if not wentBack then return {'started-already'} end
local owners = redis.call('HGETALL', KEYS[2])
for i = 1, #owners, 2 do redis.call('HSET', KEYS[2], owners[i], freed(owners[i + 1])) end
redis.call('HSET', KEYS[2], 'version', 'epoch:' .. ARGV[2])
-- A key of the wrong type refuses its agent by name later.
for k = 3, #KEYS do redis.pcall('HSET', KEYS[k], ARGV[3], ARGV[4]) end
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if string.find(field, '^writes') then redis.call('HDEL', KEYS[1], field) end
end
epoch, writes, own = math.max(tonumber(ARGV[2]), seenEpoch + 1), 0, 0
redis.call('HSET', KEYS[1], 'epoch', epoch)
return {'started'}
`;

// Scripts that take no more memory also run on a full Redis. Otherwise no agent could be served to free some.
export const SCRIPTS = {
  commit: script(commit),
  commitEvenIfFull: script(commit, { evenIfFull: true }),
  heartbeat: script(heartbeat),
  heartbeatEvenIfFull: script(heartbeat, { evenIfFull: true }),
  handOver: script(handOver),
  startAnew: script(startAnew, { evenIfFull: true, guard: "" }),
};

export type ScriptName = keyof typeof SCRIPTS;
/** It has no counts if the script refused the store. */
export type ScriptReply = [[word: string, ...details: unknown[]], Counts?];

declare module "ioredis" {
  interface RedisCommander<Context> extends Record<
    ScriptName,
    (keyCount: number, keysThenArgs: string[]) => Result<ScriptReply, Context>
  > {}
}
