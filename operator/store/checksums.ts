import { KEY_LIFETIME_SECONDS, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";

// DIGEST came with Redis 8.4. It hashes a value with XXH3, at the speed of memory, so it holds Redis
// up for less than sending the value would. redis.sha1hex is slower than sending it.
const RENEW_AND_SUM = `
local sums, canSum = {}, true
for at, key in ipairs(KEYS) do
  redis.call('EXPIRE', key, ARGV[1])
  local sum = canSum and redis.pcall('DIGEST', key)
  if type(sum) == 'table' then canSum = false end
  sums[at] = type(sum) == 'string' and sum or ''
end
return sums`;

/**
 * Gives keys their full lifetime again, and gives a checksum of each value without reading it. A key
 * that does not exist has none, nor has any on a Redis that cannot tell.
 */
export async function renewAndSum({ redis }: Store, keys: string[]) {
  const reply = redis.eval(RENEW_AND_SUM, keys.length, [...keys, `${KEY_LIFETIME_SECONDS}`]);
  return ((await fromStore(reply)) as string[]).map((sum) => sum || undefined);
}
