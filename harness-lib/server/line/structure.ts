import { type LeafEnvelope, MAX_PRIORITY } from "../../../core/leaf/envelope.ts";
import type { LeafSummary } from "../../../core/leaf/result.ts";
import { LINE_KEYS, NO_BUNDLE } from "../../../core/store/demand.ts";
import { JOB_FUNCTIONS, jobIdOf } from "./bullmq-jobs.ts";

// Each pool has a line. The leaves of one run, or else of one submitter, and of one priority are a
// lane in it, in order of arrival. The lane with the first ticket has the next turn, and then gets
// a new ticket. A lane keeps a queue for each tenant, so that leaves which no pod can take now are
// passed over in one step. No step takes longer for the number of leaves that wait.
//
//   leaves                   hash: each open leaf, as `lineEntry` gives it, with its arrival
//   pools                    set: those that have an open leaf
//   waiting, turns           hashes by pool: how many leaves wait, and how many turns there have been
//   out:POOL                 set: the open leaves that have left the line
//   tickets:POOL             sorted by text: priority, last turn, arrival, lane
//   lanes:POOL, sizes:POOL   hashes by lane: its ticket, and how many leaves it has
//   tenants:POOL             hash: how many leaves wait for each
//   recent:POOL              sorted set: the lanes that have had a recent turn, by that turn
//   heads:POOL:LANE          sorted set: the lane's tenants, by the arrival of their first leaf
//   queue:POOL:TENANT:LANE   sorted set: leaves, by arrival

/**
 * A new lane goes ahead of those that have had one of so many last turns. The others stay ahead of
 * it, or a stream of new lanes would starve them.
 */
export const RECENT_TURNS = 64;

/** Arrivals are in microseconds, so this is earlier than any leaf that waits. */
const HEAD_START = 1e15;

/** Lua. `base` must be the prefix of the leaves' keys. */
export const LINE_FUNCTIONS = `
${LINE_KEYS}
${JOB_FUNCTIONS}
local function queueKey(pool, lane, tenant) return lineKey('queue', pool, tenant, lane) end
local function inLine(id)
  local json = redis.call('HGET', lineKey('leaves'), id)
  return json and cjson.decode(json)
end
local function addToCount(key, field, by)
  local count = redis.call('HINCRBY', key, field, by)
  if count == 0 then redis.call('HDEL', key, field) end
  return count
end
local function dropTicket(leaf)
  local ticket = redis.call('HGET', lineKey('lanes', leaf.pool), leaf.lane)
  if not ticket then return end
  redis.call('ZREM', lineKey('tickets', leaf.pool), ticket)
  redis.call('HDEL', lineKey('lanes', leaf.pool), leaf.lane)
end
local function giveTicket(leaf)
  local pool = leaf.pool
  local turn = redis.call('ZSCORE', lineKey('recent', pool), leaf.lane)
    or (redis.call('HGET', lineKey('turns'), pool) or 0) - ${RECENT_TURNS}
  local order = string.format(
    '%03d%016.0f%016.0f', ${MAX_PRIORITY} - leaf.priority, turn + ${RECENT_TURNS}, leaf.arrival)
  dropTicket(leaf)
  redis.call('ZADD', lineKey('tickets', pool), 0, order .. leaf.lane)
  redis.call('HSET', lineKey('lanes', pool), leaf.lane, order .. leaf.lane)
end
-- Follows each change of a queue. Gives the size of the lane.
local function recount(leaf, by)
  local pool, heads = leaf.pool, lineKey('heads', leaf.pool, leaf.lane)
  local first = redis.call('ZRANGE', queueKey(pool, leaf.lane, leaf.tenant), 0, 0, 'WITHSCORES')[2]
  if first then redis.call('ZADD', heads, first, leaf.tenant) else redis.call('ZREM', heads, leaf.tenant) end
  addToCount(lineKey('waiting'), pool, by)
  addToCount(lineKey('tenants', pool), leaf.tenant, by)
  return addToCount(lineKey('sizes', pool), leaf.lane, by)
end
-- A leaf that has been out gets the place that it had.
local function stepIn(id, leaf)
  if redis.call('ZADD', queueKey(leaf.pool, leaf.lane, leaf.tenant), leaf.arrival, id) == 0 then return end
  redis.call('SREM', lineKey('out', leaf.pool), id)
  if recount(leaf, 1) == 1 then giveTicket(leaf) end
  redis.call('PUBLISH', lineKey('joined'), leaf.pool)
end
local function stepOut(id, leaf)
  redis.call('SADD', lineKey('out', leaf.pool), id)
  if redis.call('ZREM', queueKey(leaf.pool, leaf.lane, leaf.tenant), id) == 0 then return end
  if recount(leaf, -1) == 0 then dropTicket(leaf) end
end
local function countTurn(leaf)
  local recent = lineKey('recent', leaf.pool)
  local turn = redis.call('HINCRBY', lineKey('turns'), leaf.pool, 1)
  redis.call('ZADD', recent, turn, leaf.lane)
  redis.call('ZREMRANGEBYSCORE', recent, '-inf', turn - ${RECENT_TURNS})
  if redis.call('HEXISTS', lineKey('sizes', leaf.pool), leaf.lane) == 1 then giveTicket(leaf) end
end
local function leaveLine(id)
  local leaf = inLine(id)
  if not leaf then return end
  local out = lineKey('out', leaf.pool)
  stepOut(id, leaf)
  dropJob(leaf)
  redis.call('SREM', out, id)
  redis.call('HDEL', lineKey('leaves'), id)
  redis.call('HDEL', base .. ':holds', id)
  if waitingIn(leaf.pool) + redis.call('SCARD', out) == 0 then redis.call('SREM', lineKey('pools'), leaf.pool) end
end
local function nextArrival()
  local time = redis.call('TIME')
  local arrival = math.max(time[1] * 1e6 + time[2], (redis.call('GET', lineKey('arrival')) or 0) + 1)
  redis.call('SET', lineKey('arrival'), string.format('%.0f', arrival))
  return arrival
end
local function joinLine(id, leaf, arrival)
  leaveLine(id)
  -- As text, since cjson would round the number.
  leaf.arrival = string.format('%.0f', leaf.leads and arrival - ${HEAD_START} or arrival)
  redis.call('HSET', lineKey('leaves'), id, cjson.encode(leaf))
  redis.call('SADD', lineKey('pools'), leaf.pool)
  stepIn(id, leaf)
end
-- A tenth more is kept for those who have nothing in the line, so that one run cannot shut them out.
local function lineIsFull(leaf, limit)
  local isNew = redis.call('HEXISTS', lineKey('sizes', leaf.pool), leaf.lane) == 0
  return waitingIn(leaf.pool) >= limit + (isNew and math.ceil(limit / 10) or 0)
end`;

type Known = Pick<
  LeafSummary,
  "sessionId" | "pool" | "configRef" | "run" | "submittedBy" | "priority"
>;

/** What the Lua function `joinLine` takes, as JSON. */
export function lineEntry(leaf: Known, attachments?: Pick<LeafEnvelope, "applyPatches">): string {
  const { sessionId, pool, configRef, run, submittedBy = "", priority = 0 } = leaf;
  return JSON.stringify({
    pool,
    priority,
    lane: `${priority}:${run ? `run:${run}` : `user:${submittedBy}`}`,
    tenant: configRef ?? NO_BUNDLE,
    // Agents of a run wait for its merges, which so go to the head of that run's own lane.
    leads: run !== undefined && attachments?.applyPatches !== undefined,
    job: jobIdOf(sessionId),
  });
}
