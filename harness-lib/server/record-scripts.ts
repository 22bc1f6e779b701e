import { ACCEPT_BELOW, BUDGET_FUNCTIONS, NO_ROOM } from "../../core/store/results-budget.ts";
import { LEDGER_FUNCTIONS } from "./ledger/entry.ts";
import { LINE_FUNCTIONS } from "./line/structure.ts";

// The Lua behind records.ts. Every script gets one leaf's keys, its id, the channel for changes,
// and its entry for the ledger, which may be empty. A script's own arguments start at ARGV[4].

const PRELUDE = `
local record, events, open, index, base = unpack(KEYS)
local id, channel, entry = ARGV[1], ARGV[2], ARGV[3]
${BUDGET_FUNCTIONS}
${LEDGER_FUNCTIONS}
${LINE_FUNCTIONS}
-- An ended leaf's envelope counts as part of its transcript, and makes way with it.
local function setEnvelopeAside(keep)
  local envelope = redis.call('HGET', record, 'envelope')
  if not envelope then return end
  redis.call('HDEL', record, 'envelope', 'attachments', 'earlier')
  redis.call('SET', base .. ':envelope:' .. id, envelope, 'EX', keep)
  setSize('transcripts', id, sizeOf('transcripts', id) + #envelope)
end
-- So does what a follow-up needs. It is not kept if it could not fit even then.
local function setKeptAside(keep)
  local kept = redis.call('HGET', record, 'kept')
  redis.call('HDEL', record, 'kept')
  if not kept or total('records') + #kept > limit() then return end
  redis.call('SET', base .. ':kept:' .. id, kept, 'EX', keep)
  setSize('transcripts', id, sizeOf('transcripts', id) + #kept)
end`;

/** What CREATE returns when the pool's line is at its limit. */
export const LINE_FULL = -2;

export const CREATE = `${PRELUDE}
if redis.call('EXISTS', record) == 1 then return 0 end
if total('records') >= limit() * ${ACCEPT_BELOW} then return ${NO_ROOM} end
local inItsLine = cjson.decode(ARGV[6])
if lineIsFull(inItsLine, tonumber(ARGV[7])) then return ${LINE_FULL} end
redis.call('HSET', record, unpack(ARGV, 8))
forget(id)
enter(id, entry)
countRecord(id)
makeRoom(0)
redis.call('HSET', open, id, ARGV[4])
redis.call('ZADD', index, ARGV[5], id)
joinLine(id, inItsLine, nextArrival())
return 1`;

// A leaf ends by leaving `open`, after which nothing can change it: it has exactly one result.
export const CHANGE = `${PRELUDE}
local owner, event, keep = ARGV[4], ARGV[5], ARGV[6]
local fields = {unpack(ARGV, 7)}
if redis.call('HEXISTS', open, id) == 0 then return 0 end
if owner ~= '' and (redis.call('HGET', record, 'owner') or 'null') ~= owner then return 0 end
if fields[1] == 'writes' and tonumber(fields[2]) <= tonumber(redis.call('HGET', record, 'writes') or 0) then return 1 end
local isStopping = keep ~= ''
for at = 1, #fields, 2 do
  isStopping = isStopping or fields[at] == 'stop'
  if fields[at] == 'starts' and fields[at + 1] == '1' and not mayStart() then return ${NO_ROOM} end
end
if #fields > 0 then
  redis.call('HSET', record, unpack(fields))
  if keep ~= '' then
    setEnvelopeAside(keep)
    setKeptAside(keep)
  end
  enter(id, entry)
  countRecord(id)
end
if event ~= '' then appendEvent(id, event, keep ~= '') end
if keep ~= '' then
  redis.call('HDEL', open, id)
  leaveLine(id)
  redis.call('EXPIRE', record, keep)
  redis.call('EXPIRE', events, keep)
end
if #fields > 0 or event ~= '' then redis.call('PUBLISH', channel, id) end
if isStopping then redis.call('PUBLISH', base .. ':stopping', id) end
return 1`;

export const FORGET_IF_EXPIRED = `${PRELUDE}
if redis.call('EXISTS', record) == 1 then return 0 end
redis.call('ZREM', index, id)
redis.call('SREM', ledger .. ':unfiled', id)
forget(id)
return 1`;

export const COUNT = `${PRELUDE}
enter(id, '')
countRecord(id)
local bytes = redis.call('STRLEN', base .. ':envelope:' .. id) + redis.call('STRLEN', base .. ':kept:' .. id)
for _, event in ipairs(redis.call('LRANGE', events, 0, -1)) do bytes = bytes + #event end
setSize('transcripts', id, bytes)
if redis.call('HEXISTS', open, id) == 0 then redis.call('ZADD', droppable, 0, id) end
makeRoom(0)
return 1`;

export const FILE = `${PRELUDE}
if redis.call('EXISTS', record) == 0 then return 0 end
enter(id, entry)
countRecord(id)
return 1`;

export const TRIM_LEDGER = `${PRELUDE} trimSummaries(tonumber(ARGV[4]), 1000)`;
