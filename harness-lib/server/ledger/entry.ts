import { hasEnded, type LeafSummary } from "../../../core/leaf/result.ts";
import { DAY_MS, dayOf } from "../../../core/leaf/usage-report.ts";
import { OUTBOX_FUNCTIONS, outboxMessage } from "../webhook/outbox.ts";
import { countsOf } from "./counts.ts";

// The ledger outlives the leaves' records. It has a summary of each ended leaf, and totals for each
// day, which grow in the same script that stores a leaf's progress. So a leaf counts exactly once,
// counts while it still runs, and a report reads no leaf at all.

const DAYS_BEYOND_RESULTS = 90;
const MAX_MESSAGE_LENGTH = 300;
/** In one day. A label that is different for every leaf must not crowd the others out. */
const MAX_VALUES_OF_LABEL = 500;

export function ledgerDays(keepResultsSeconds: number): number {
  return Math.ceil((keepResultsSeconds * 1000) / DAY_MS) + DAYS_BEYOND_RESULTS;
}

/**
 * Lua for the scripts that write records, after BUDGET_FUNCTIONS. The ledger's share of Redis is
 * half of the results' (core/store/shares.ts): 60% of it for summaries, 10% for each of the three
 * tables of totals, and 10% for the webhook's outbox.
 *
 * A row's field is `=NAME`, or `LABEL=VALUE`. Leaves without a name are in `=`. When a day's table
 * is full, new names go to `*` or `LABEL*`, so that nothing is left out of the sum.
 */
export const LEDGER_FUNCTIONS = `
local ledger = base .. ':ledger'
local function ledgerShare(fraction) return limit() / 2 * fraction end
${OUTBOX_FUNCTIONS}
local function numbersIn(text)
  local numbers = {}
  for word in string.gmatch(text or '', '%d+') do numbers[#numbers + 1] = tonumber(word) end
  return numbers
end
local function addTo(key, field, growth)
  local sums = numbersIn(redis.call('HGET', key, field) or '')
  for at, more in ipairs(growth) do sums[at] = string.format('%.0f', (sums[at] or 0) + more) end
  redis.call('HSET', key, field, table.concat(sums, ' '))
end
local function fieldFor(entry, day, by, label, name)
  local field = label .. '=' .. name
  if name == '' or redis.call('HEXISTS', day .. ':' .. by, field) == 1 then return field end
  local values = tonumber(redis.call('HGET', day, 'values:' .. label) or 0)
  local bytes = tonumber(redis.call('HGET', day, 'bytes:' .. by) or 0)
  local isFull = bytes > math.max(16384, ledgerShare(0.1) / entry.keepDays)
  if isFull or values >= ${MAX_VALUES_OF_LABEL} then return values > 0 and label .. '*' or '*' end
  redis.call('HINCRBY', day, 'bytes:' .. by, #field + 128)
  if label ~= '' then redis.call('HINCRBY', day, 'values:' .. label, 1) end
  return field
end
local function addToTotals(record, entry)
  local counted, growth, grew = numbersIn(redis.call('HGET', record, 'counted') or ''), {}, false
  for at, count in ipairs(entry.counts) do
    growth[at] = math.max(0, count - (counted[at] or 0))
    grew = grew or growth[at] > 0
  end
  if not grew then return end
  local day = ledger .. ':' .. entry.day
  addTo(record, 'counted', growth)
  addTo(day, 'total', growth)
  for _, row in ipairs(entry.rows) do
    addTo(day .. ':' .. row[1], fieldFor(entry, day, unpack(row)), growth)
  end
  for _, suffix in ipairs({'', ':user', ':bundle', ':label'}) do
    redis.call('EXPIREAT', day .. suffix, entry.expiresAt)
  end
end
-- Drops the oldest summaries while they are too old, or take too much room.
local function trimSummaries(keepDays, most)
  local oldest = (redis.call('TIME')[1] - keepDays * 86400) * 1000
  for _ = 1, most do
    local first = redis.call('XRANGE', ledger .. ':summaries', '-', '+', 'COUNT', 1)[1]
    if not first then return end
    local filedAt = string.match(first[1], '%d+')
    local isFull = tonumber(redis.call('HGET', ledger, 'bytes') or 0) > ledgerShare(0.6)
    if tonumber(filedAt) >= oldest and not isFull then return end
    redis.call('XDEL', ledger .. ':summaries', first[1])
    redis.call('HINCRBY', ledger, 'bytes', -#first[2][2] - 32)
    redis.call('HSET', ledger, 'droppedUntil', filedAt)
  end
end
-- A leaf stays in 'unfiled' until its end is in the ledger. The entry may be empty.
local function enter(id, json)
  local record = base .. ':record:' .. id
  if redis.call('HEXISTS', record, 'filed') == 1 then
    return redis.call('SREM', ledger .. ':unfiled', id)
  end
  redis.call('SADD', ledger .. ':unfiled', id)
  if json == '' then return end
  local entry = cjson.decode(json)
  addToTotals(record, entry)
  if not entry.summary then return end
  redis.call('HSET', record, 'filed', 'true')
  redis.call('SREM', ledger .. ':unfiled', id)
  redis.call('XADD', ledger .. ':summaries', '*', 'summary', entry.summary)
  redis.call('HINCRBY', ledger, 'bytes', #entry.summary + 32)
  trimSummaries(entry.keepDays, 20)
  if entry.message then post(entry.message) end
end`;

/** What the Lua function `enter` takes. With `announce`, the webhook hears of a leaf's end. */
export function ledgerEntry(leaf: LeafSummary, keepDays: number, announce: boolean): string {
  const day = dayOf(leaf.endedAt ? Date.parse(leaf.endedAt) : Date.now());
  const expiresAt = (Date.parse(day) + (keepDays + 1) * DAY_MS) / 1000;
  const entry = { day, keepDays, expiresAt, counts: countsOf(leaf), rows: rowsOf(leaf) };
  if (!hasEnded(leaf)) return JSON.stringify(entry);
  const summary = { ...leaf, message: leaf.message?.slice(0, MAX_MESSAGE_LENGTH) };
  const message = announce ? outboxMessage("leaf.ended", summary) : undefined;
  return JSON.stringify({ ...entry, summary: JSON.stringify(summary), message });
}

function rowsOf({ submittedBy, bundles, configRef, labels = {} }: LeafSummary): string[][] {
  const labelRows = Object.entries(labels).map((label) => ["label", ...label]);
  return [
    ["user", "", submittedBy ?? ""],
    // A digest that several resources have counts once, under all their names.
    ["bundle", "", bundles?.toSorted().join(", ") || (configRef ?? "")],
    ...(labelRows.length > 0 ? labelRows : [["label", "", ""]]),
  ];
}
