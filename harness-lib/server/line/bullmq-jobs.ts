import { digestOf, hexOf } from "../../../core/digest.ts";

/**
 * Lua for sharing Redis with a replica of 0.2.0, as during an upgrade or a rollback. That release
 * keeps a BullMQ job for every open leaf, and whichever replica gets the job takes the leaf from
 * its owner. So a leaf whose job is locked is left alone. For any other, the owner replaces the job
 * with a placeholder that is in no list, and BullMQ adds no job whose key exists.
 */
export const JOB_FUNCTIONS = `
local function jobKey(pool, name) return base:gsub(':leaf:v1$', ':queue:v1:') .. pool .. ':' .. name end
local function jobIsLocked(leaf) return redis.call('EXISTS', jobKey(leaf.pool, leaf.job .. ':lock')) == 1 end
local function dropJob(leaf)
  local job = jobKey(leaf.pool, leaf.job)
  if jobIsLocked(leaf) then return end
  if redis.call('HEXISTS', job, 'data') == 1 then
    -- The oldest job is the last in its list.
    redis.call('LREM', jobKey(leaf.pool, 'wait'), -1, leaf.job)
    redis.call('LREM', jobKey(leaf.pool, 'active'), -1, leaf.job)
  end
  redis.call('DEL', job)
end
local function blockJob(leaf, ms)
  dropJob(leaf)
  if jobIsLocked(leaf) then return end
  redis.call('HSET', jobKey(leaf.pool, leaf.job), 'name', 'placeholder')
  redis.call('PEXPIRE', jobKey(leaf.pool, leaf.job), ms)
end`;

export function jobIdOf(sessionId: string): string {
  return `leaf-${hexOf(digestOf(sessionId))}`;
}
