import { PromoteError } from "../error.ts";
import type { Store } from "./keys.ts";
import { fromStore } from "./redis.ts";
import { DEFAULT_MEMORY_BYTES, sharesOf } from "./shares.ts";

// Leaves' records and transcripts share one budget. Transcripts make way, oldest first. A result is
// never dropped early, so when results alone fill the budget, new leaves are refused, and those
// that were accepted wait in the queue.

/** New leaves are refused at this share of the limit, so that the queued ones rarely have to wait. */
export const ACCEPT_BELOW = 0.75;

/** What a script returns when the budget has no room for a leaf. */
export const NO_ROOM = -1;

/**
 * Lua for the scripts that write records. `base` must be the prefix of the leaves' keys. A size is
 * changed in the same script as its data, so the totals are exact across replicas.
 */
export const BUDGET_FUNCTIONS = `
local usage, droppable = base .. ':usage', base .. ':droppable'
local function total(kind) return tonumber(redis.call('HGET', usage, kind) or 0) end
local function limit()
  return tonumber(redis.call('HGET', usage, 'limit') or ${sharesOf(DEFAULT_MEMORY_BYTES).results})
end
-- If no leaf has ended, no result will ever expire, and waiting would make no room.
local function mayStart()
  return total('records') < limit() or redis.call('ZCARD', base .. ':index') <= redis.call('HLEN', base .. ':open')
end
local function sizeOf(kind, id)
  return tonumber(redis.call('HGET', base .. ':sizes:' .. kind, id) or 0)
end
local function setSize(kind, id, bytes)
  redis.call('HINCRBY', usage, kind, bytes - sizeOf(kind, id))
  redis.call('HSET', base .. ':sizes:' .. kind, id, bytes)
end
local function countRecord(id)
  -- About what its place in the line, its pin and its entries in the indexes take.
  local record, bytes = base .. ':record:' .. id, 1024
  for _, field in ipairs(redis.call('HKEYS', record)) do
    bytes = bytes + redis.call('HSTRLEN', record, field)
  end
  setSize('records', id, bytes)
end
local function forget(id)
  for _, kind in ipairs({'records', 'transcripts'}) do
    setSize(kind, id, 0)
    redis.call('HDEL', base .. ':sizes:' .. kind, id)
  end
  redis.call('ZREM', droppable, id)
  redis.call('DEL', base .. ':envelope:' .. id, base .. ':kept:' .. id)
end
local function noticeLike(event, message)
  return cjson.encode({at = cjson.decode(event).at, type = 'notice', message = message})
end
-- Drops the transcripts of ended leaves, with their envelopes and what was kept for a follow-up,
-- until so many more bytes fit. Says whether they do.
local function makeRoom(bytes)
  while total('records') + total('transcripts') + bytes > limit() do
    local id = redis.call('ZPOPMIN', droppable)[1]
    if not id then return false end
    local events = base .. ':events:' .. id
    local ended = redis.call('LINDEX', events, -1)
    if ended then
      redis.call('LTRIM', events, -1, -1)
      redis.call('LPUSH', events, noticeLike(ended, 'The transcript was dropped to make room in Redis.'))
    end
    redis.call('DEL', base .. ':envelope:' .. id, base .. ':kept:' .. id)
    setSize('transcripts', id, 0)
  end
  return true
end
local function appendEvent(id, event, isLast)
  local record = base .. ':record:' .. id
  local fits = makeRoom(#event)
  if not isLast then
    if redis.call('HEXISTS', record, 'transcriptCut') == 1 then return end
    -- A notice is short, and may be the only word of why a leaf waits.
    if not fits and cjson.decode(event).type ~= 'notice' then
      redis.call('HSET', record, 'transcriptCut', 'true')
      event = noticeLike(event, 'Redis has no room for more of the transcript.')
    end
  end
  redis.call('RPUSH', base .. ':events:' .. id, event)
  setSize('transcripts', id, sizeOf('transcripts', id) + #event)
  if isLast then redis.call('ZADD', droppable, redis.call('TIME')[1], id) end
end`;

export function resultsFull(): PromoteError {
  const message = "Results and queued leaves fill their share of Redis, so the leaf was not run.";
  return new PromoteError("results_full", message);
}

/** Every harness replica applies the limit from its next write on. */
export async function limitResults({ redis, prefix }: Store, limit: number): Promise<void> {
  await fromStore(redis.hset(`${prefix}:leaf:v1:usage`, "limit", limit));
}

export async function readResultBytes({ redis, prefix }: Store) {
  const totals = await fromStore(redis.hmget(`${prefix}:leaf:v1:usage`, "records", "transcripts"));
  return { records: Number(totals[0]), transcripts: Number(totals[1]) };
}
