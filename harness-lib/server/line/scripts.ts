import { BUDGET_FUNCTIONS } from "../../../core/store/results-budget.ts";
import { HOLD_FUNCTIONS } from "./holds.ts";

// The Lua behind line.ts.
//
// A leaf leaves the line in two steps. A replica first calls it, and looks for a place in a pod.
// Once the pod has confirmed, the replica takes the first leaf of the queue that it called from.
// Pods answer in any order, so that need not be the same leaf, and the order is kept all the same.
// One replica at a time has the pool's door, and so chooses among the free places.

/** How long a silent replica keeps the door. */
const DOOR_MS = 2000;
/** How long a call keeps a leaf from being called again, which bounds the harm of a pod that hangs. */
const CALL_MS = 10_000;
const LANES_AT_ONCE = 50;

const PRELUDE = `${HOLD_FUNCTIONS}
local pool = ARGV[1]
local door, calls = lineKey('door', pool), lineKey('calls', pool)
-- How many calls are open, by lane and then by tenant, and for each lane in all.
local function countCalls()
  local all, byTenant, byLane = redis.call('HGETALL', calls), {}, {}
  for at = 1, #all, 2 do
    local call = cjson.decode(all[at + 1])
    if call.expiry <= now then redis.call('HDEL', calls, all[at])
    else
      local tenants = byTenant[call.lane] or {}
      tenants[call.tenant] = (tenants[call.tenant] or 0) + 1
      byTenant[call.lane], byLane[call.lane] = tenants, (byLane[call.lane] or 0) + 1
    end
  end
  return byTenant, byLane
end
-- The leaf at an index of a queue, and its arrival. Drops those that 0.2.0 has ended or started.
-- The queue stands still behind one that it has taken, and will either start or hand back.
local function leafAt(lane, tenant, index)
  while true do
    local id, arrival = unpack(redis.call('ZRANGE', queueKey(pool, lane, tenant), index, index, 'WITHSCORES'))
    if not id then return nil end
    if redis.call('HEXISTS', open, id) == 0 then leaveLine(id)
    elseif not jobIsLocked(inLine(id)) then return id, tonumber(arrival)
    elseif redis.call('HEXISTS', recordOf(id), 'starts') == 1 then stepOut(id, inLine(id))
    else return nil end
  end
end
local function tenantsOf(lane) return redis.call('ZRANGE', lineKey('heads', pool, lane), 0, -1) end
local function eachTicket()
  local page, at, after = {}, 0, '-'
  return function()
    if at == #page then
      page, at = redis.call('ZRANGEBYLEX', lineKey('tickets', pool), after, '+', 'LIMIT', 0, ${LANES_AT_ONCE}), 0
    end
    at = at + 1
    after = page[at] and '(' .. page[at]
    return page[at]
  end
end
local function priorityOf(ticket) return string.sub(ticket, 1, 3) end`;

// Calls that are open count as turns, so the lane with the fewest of them is next.
export const CALL = `${PRELUDE}
${BUDGET_FUNCTIONS}
local caller, callId, passedOver = ARGV[2], ARGV[3], cjson.decode(ARGV[4])
if redis.call('HLEN', open) > redis.call('HLEN', lineKey('leaves')) then return 'incomplete' end
if waitingIn(pool) == 0 then return 'empty' end
if not mayStart() then return 'results_full' end
if (redis.call('GET', door) or caller) ~= caller then return 'door_taken' end
local byTenant, byLane = countCalls()
local function firstUncalled(lane)
  local first
  for _, tenant in ipairs(tenantsOf(lane)) do
    if not passedOver[tenant] then
      local id, arrival = leafAt(lane, tenant, (byTenant[lane] or {})[tenant] or 0)
      if id and (not first or arrival < first.arrival) then
        first = { id = id, arrival = arrival, lane = lane, tenant = tenant }
      end
    end
  end
  return first
end
local best, fewest, priority
for ticket in eachTicket() do
  if best and (fewest == 0 or priorityOf(ticket) ~= priority) then break end
  local lane = laneOf(ticket)
  local called = byLane[lane] or 0
  local first = (not best or called < fewest) and firstUncalled(lane)
  if first then best, fewest, priority = first, called, priorityOf(ticket) end
end
if not best then return 'nobody' end
redis.call('SET', door, caller, 'PX', ${DOOR_MS})
redis.call('HSET', calls, callId, cjson.encode({ lane = best.lane, tenant = best.tenant, expiry = now + ${CALL_MS} }))
redis.call('PEXPIRE', calls, ${CALL_MS})
return { best.lane, best.tenant, unpack(redis.call('HMGET', recordOf(best.id), 'revision', 'summary')) }`;

export const LEAVE_DOOR = `${PRELUDE}
if redis.call('GET', door) == ARGV[2] then redis.call('DEL', door) end`;

// A leaf waits for an earlier one of its lane, of another tenant, whose pod is about to answer.
export const TAKE = `${PRELUDE}
local callId, lane, tenant, owner, ttl = unpack(ARGV, 2)
local id, arrival = leafAt(lane, tenant, 0)
if id and redis.call('ZCARD', lineKey('heads', pool, lane)) > 1 then
  for other in pairs(countCalls()[lane] or {}) do
    local _, earlier = leafAt(lane, other, 0)
    if earlier and earlier < arrival then return 'early' end
  end
end
redis.call('HDEL', calls, callId)
if not id then return nil end
local leaf = inLine(id)
takeLeaf(id, leaf, owner, ttl)
countTurn(leaf)
return { id, now }`;

export const MARK_TOLD = `${PRELUDE}
local message, left, untold = ARGV[2], tonumber(ARGV[3]), {}
for ticket in eachTicket() do
  for _, tenant in ipairs(tenantsOf(laneOf(ticket))) do
    for _, id in ipairs(redis.call('ZRANGE', queueKey(pool, laneOf(ticket), tenant), 0, left - 1)) do
      if redis.call('HEXISTS', open, id) == 1 and redis.call('HGET', recordOf(id), 'told') ~= message then
        redis.call('HSET', recordOf(id), 'told', message)
        table.insert(untold, id)
      end
      left = left - 1
      if left == 0 then return untold end
    end
  end
end
return untold`;

// Ahead of a leaf are all of a higher priority, and of each other lane as many as it has turns first.
export const PLACES = `${PRELUDE}
local sizes = {}
local function sizeOfLane(lane)
  sizes[lane] = sizes[lane] or tonumber(redis.call('HGET', lineKey('sizes', pool), lane))
  return sizes[lane]
end
local function placeOf(id)
  local leaf = inLine(id)
  local rank = leaf and redis.call('ZRANK', queueKey(pool, leaf.lane, leaf.tenant), id)
  if not rank then return 0 end
  for _, tenant in ipairs(tenantsOf(leaf.lane)) do
    if tenant ~= leaf.tenant then
      rank = rank + redis.call('ZCOUNT', queueKey(pool, leaf.lane, tenant), '-inf', '(' .. leaf.arrival)
    end
  end
  local own, ahead, turns = redis.call('HGET', lineKey('lanes', pool), leaf.lane), rank, rank + 1
  for ticket in eachTicket() do
    if turns == 0 or priorityOf(ticket) > priorityOf(own) then break end
    if ticket == own then turns = rank
    elseif priorityOf(ticket) < priorityOf(own) then ahead = ahead + sizeOfLane(laneOf(ticket))
    else ahead = ahead + math.min(sizeOfLane(laneOf(ticket)), turns) end
  end
  return ahead + 1
end
local places = {}
for at = 2, #ARGV do table.insert(places, placeOf(ARGV[at])) end
return places`;

export const IS_COMPLETE = `${HOLD_FUNCTIONS}
return redis.call('HLEN', open) == redis.call('HLEN', lineKey('leaves')) and 1 or 0`;

// For a leaf that 0.2.0 has accepted or ended. One that has had a pod needs its owner, or a clean-up.
export const RECONCILE = `${HOLD_FUNCTIONS}
local id = ARGV[1]
if redis.call('HEXISTS', open, id) == 0 then return leaveLine(id) end
if inLine(id) or not ARGV[2] then return end
local leaf = cjson.decode(ARGV[2])
joinLine(id, leaf, (redis.call('ZSCORE', base .. ':index', id) or now) * 1000)
local starts, stop = unpack(redis.call('HMGET', recordOf(id), 'starts', 'stop'))
if starts or stop then stepOut(id, leaf)
elseif not jobIsLocked(leaf) then redis.call('HDEL', recordOf(id), 'owner') end`;
