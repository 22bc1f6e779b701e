import { BUDGET_FUNCTIONS } from "../../../core/store/results-budget.ts";

// A run is a hash with each field as JSON, its request, and a list of its journal's lines. Together
// the runs may take a quarter as much as the leaves' results, and one run half of that. The journals
// of ended runs make way, oldest first. A run's record and its last event are never dropped early.

/** About what a record and its entries in the indexes take. */
const RECORD_BYTES = 2048;
const PAGE_BYTES = 4 * 1024 * 1024;

const PRELUDE = `
local runs, base, id = KEYS[1], KEYS[2], ARGV[1]
${BUDGET_FUNCTIONS}
local record, journal = runs .. ':record:' .. id, runs .. ':journal:' .. id
local function bytesOf(run) return tonumber(redis.call('HGET', runs .. ':record:' .. run, 'bytes') or 0) end
local function grow(run, bytes)
  redis.call('HINCRBY', runs .. ':record:' .. run, 'bytes', bytes)
  redis.call('INCRBY', runs .. ':bytes', bytes)
end
local function trim(run)
  local lines = runs .. ':journal:' .. run
  redis.call('LTRIM', lines, -1, -1)
  redis.call('DEL', runs .. ':request:' .. run)
  redis.call('HSET', runs .. ':record:' .. run, 'trimmed', 'true')
  grow(run, ${RECORD_BYTES} + #(redis.call('LINDEX', lines, 0) or '') - bytesOf(run))
end
local function hasRoom(bytes)
  if bytesOf(id) + bytes > limit() / 8 then return false end
  while tonumber(redis.call('GET', runs .. ':bytes') or 0) + bytes > limit() / 4 do
    local oldest = redis.call('ZPOPMIN', runs .. ':trimmable')[1]
    if not oldest then return false end
    trim(oldest)
  end
  return true
end
local function isOpen()
  return redis.call('EXISTS', record) == 1 and redis.call('HEXISTS', record, 'ending') == 0
end
local function finish(ending)
  local series, at = cjson.decode(redis.call('HGET', record, 'series')), cjson.decode(ending).at
  redis.call('HSET', record, 'ending', ending)
  redis.call('HDEL', record, 'waiting')
  if redis.call('HGET', runs .. ':open', series) == id then redis.call('HDEL', runs .. ':open', series) end
  redis.call('ZADD', runs .. ':ended', at, id)
  redis.call('ZADD', runs .. ':trimmable', at, id)
end`;

export const CREATE = `${PRELUDE}
local run, request, ending = cjson.decode(ARGV[2]), ARGV[3], ARGV[4]
if redis.call('EXISTS', record) == 1 then return 'exists' end
if ending == '' then
  local other = redis.call('HGET', runs .. ':open', run.series)
  if other then return other end
  if not hasRoom(${RECORD_BYTES} + #request) then return 'full' end
  redis.call('HSET', runs .. ':open', run.series, id)
  redis.call('SET', runs .. ':request:' .. id, request)
end
redis.call('HSET', record, unpack(ARGV, 5))
grow(id, ${RECORD_BYTES} + #request)
redis.call('ZADD', runs .. ':index', run.createdAt, id)
if run.schedule then redis.call('HSET', runs .. ':latest', run.schedule, id) end
if ending ~= '' then finish(ending) end
return 'done'`;

export const CLAIM = `${PRELUDE}
if not isOpen() or redis.call('HGET', record, 'writer') == ARGV[2] then return 'done' end
redis.call('HSET', record, 'writer', ARGV[2], 'seenAt', ARGV[3])
redis.call('HINCRBY', record, 'pods', 1)
redis.call('HDEL', record, 'waiting')
return 'done'`;

export const APPEND = `${PRELUDE}
local writer, after, now, progress, ending = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], ARGV[6]
if redis.call('HGET', record, 'writer') ~= writer then return 'fenced' end
if not isOpen() then return 'repeated' end
local stored = redis.call('LLEN', journal) - after
if stored < 0 then return 'gap' end
local bytes = 0
for at = 7 + stored, #ARGV do bytes = bytes + #ARGV[at] end
if bytes > 0 and not hasRoom(bytes) then return 'full' end
for at = 7 + stored, #ARGV do redis.call('RPUSH', journal, ARGV[at]) end
grow(id, bytes)
redis.call('HSET', record, 'seenAt', now)
redis.call('HDEL', record, 'waiting')
if progress ~= '' then redis.call('HSET', record, 'progress', progress) end
if ending ~= '' then finish(ending) return 'ended' end
return redis.call('HEXISTS', record, 'cancelledAt') == 1 and 'cancelled' or 'done'`;

export const END = `${PRELUDE}
if not isOpen() then return 'repeated' end
redis.call('HDEL', record, 'writer')
finish(ARGV[2])
return 'ended'`;

export const NOTE = `${PRELUDE}
if isOpen() then redis.call(ARGV[2], record, ARGV[3], ARGV[4]) end
return 'done'`;

export const READ_PAGE = `${PRELUDE}
local at = redis.call('HEXISTS', record, 'trimmed') == 1 and 0 or tonumber(ARGV[2])
local lines, bytes, length = {}, 0, redis.call('LLEN', journal)
while at < length and bytes < ${PAGE_BYTES} do
  for _, line in ipairs(redis.call('LRANGE', journal, at, at + 63)) do
    lines[#lines + 1], bytes, at = line, bytes + #line, at + 1
  end
end
return {redis.call('HGETALL', record), lines, length - at}`;

export const REMOVE = `${PRELUDE}
local series = redis.call('HGET', record, 'series')
if series and isOpen() then redis.call('HDEL', runs .. ':open', cjson.decode(series)) end
redis.call('DECRBY', runs .. ':bytes', bytesOf(id))
redis.call('DEL', record, journal, runs .. ':request:' .. id)
for _, set in ipairs({':index', ':ended', ':trimmable'}) do redis.call('ZREM', runs .. set, id) end
return 'done'`;
