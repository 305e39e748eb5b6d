import type { Result } from "ioredis";

// `#!lua` makes Redis refuse a whole script up front when it is full or read-only.
// Every script takes the meta key first and the store's id first, so none writes to a swapped store.
const PRELUDE = `#!lua
if redis.call('HGET', KEYS[1], 'id') ~= ARGV[1] then return {'swapped'} end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

// KEYS[2]: the lease. ARGV[2]: "fence:holder". ARGV[3]: this commit's number. ARGV[4]: the lease's length.
const FENCED = `${PRELUDE}
local lease = redis.call('HMGET', KEYS[2], 'fence', 'holder', 'commit', 'landed')
if (lease[1] or '') .. ':' .. (lease[2] or '') ~= ARGV[2] then return {'deposed'} end
local commit, last = tonumber(ARGV[3]), tonumber(lease[3])
if last < commit - 1 then return {'rolled-back'} end
`;

/**
 * Applies batches and renews the lease. KEYS[3..] are written. ARGV[6] holds ARGV[5] words, each ended by
 * a NUL: each key's type, then the commands as name, index in KEYS, argument count, arguments.
 */
const commit = `${FENCED}
if last >= commit then return {'shut-out'} end
local text, words, total, from = ARGV[6], {}, 0, 1
local find, sub, length = string.find, string.sub, #text
while from <= length do
  local stop = find(text, '\\0', from, true)
  total = total + 1
  words[total], from = sub(text, from, stop - 1), stop + 1
end
if total ~= tonumber(ARGV[5]) then return {'malformed'} end
for k = 3, #KEYS do
  local found = redis.call('TYPE', KEYS[k]).ok
  if found ~= 'none' and found ~= words[k - 2] then return {'wrong-type', KEYS[k]} end
end
redis.call('HSET', KEYS[2], 'commit', ARGV[3], 'landed', ARGV[3], 'until', now + ARGV[4])
local at = #KEYS - 1
while at <= total do
  local name, key, count = words[at], KEYS[tonumber(words[at + 1])], tonumber(words[at + 2])
  local reply = redis.pcall(name, key, unpack(words, at + 3, at + 2 + count))
  if type(reply) == 'table' and reply.err then
    -- Earlier writes stay, so the holder's memory is no longer the truth: make it restore.
    redis.call('HSET', KEYS[2], 'holder', '', 'until', 0)
    return {'half-applied', name .. ' ' .. key}
  end
  at = at + 3 + count
end
return {'landed'}
`;

/** Says whether a commit whose reply was lost landed, and uses up its number in case it is on its way. */
const settle = `${FENCED}
if last > commit then return {'shut-out'} end
redis.call('HSET', KEYS[2], 'commit', ARGV[3], 'until', now + ARGV[4])
return {lease[4] == ARGV[3] and 'landed' or 'missed'}
`;

/** KEYS[2]: the lease. ARGV: holder, the lease's length, "force" to take a live one. Gives the new fence. */
const acquire = `${PRELUDE}
local lease = redis.call('HMGET', KEYS[2], 'holder', 'until', 'fence')
local live = (tonumber(lease[2]) or 0) > now
if live and lease[1] ~= ARGV[2] and ARGV[4] ~= 'force' then return {'held'} end
local fence = math.floor(tonumber(lease[3]) or 0) + 1
redis.call('HSET', KEYS[2], 'fence', fence, 'holder', ARGV[2], 'until', now + ARGV[3], 'commit', 0, 'landed', 0)
return {'acquired', tostring(fence)}
`;

/**
 * Renews this replica's entry (KEYS[2]; ARGV: its id, its report or '' to leave, how long it lasts).
 * Gives the live replicas' entries, and the holder and deadline of each lease in KEYS[3..].
 */
const survey = `${PRELUDE}
redis.call('HSET', KEYS[2], ARGV[2], (ARGV[3] == '' and 0 or now + ARGV[4]) .. ' ' .. ARGV[3])
local entries, replicas, leases = redis.call('HGETALL', KEYS[2]), {}, {}
for i = 1, #entries, 2 do
  local deadline, report = string.match(entries[i + 1], '^(%d+) (.+)$')
  if deadline and tonumber(deadline) > now then
    replicas[#replicas + 1] = {entries[i], report}
  else
    redis.call('HDEL', KEYS[2], entries[i])
  end
end
for k = 3, #KEYS do
  local lease = redis.pcall('HMGET', KEYS[k], 'holder', 'until')
  leases[k - 2] = {lease[1] or '', tonumber(lease[2]) or 0}
end
return {'surveyed', now, replicas, leases}
`;

/** The one unfenced write: appends ARGV[2..] to the list KEYS[2], for the lease's holder to take in. */
const handOver = `${PRELUDE}
for i = 2, #ARGV do redis.call('RPUSH', KEYS[2], ARGV[i]) end
return {'landed'}
`;

export const SCRIPTS = {
  commit: { lua: commit },
  settle: { lua: settle },
  acquire: { lua: acquire },
  survey: { lua: survey },
  handOver: { lua: handOver },
};

export type ScriptName = keyof typeof SCRIPTS;
export type Verdict = [word: string, ...details: unknown[]];

declare module "ioredis" {
  interface RedisCommander<Context> extends Record<
    ScriptName,
    (keyCount: number, keysThenArgs: string[]) => Result<Verdict, Context>
  > {}
}
