import type { Redis } from "ioredis";
import { fromStore } from "./redis.ts";

const names = new Map<string, string>();

/** Runs Lua, whose text crosses each connection only once. Values belong in `args`, not in `lua`. */
export function runScript(
  redis: Redis,
  lua: string,
  keys: string[],
  ...args: (string | number)[]
): Promise<unknown> {
  const name = names.get(lua) ?? `script${names.size}`;
  names.set(lua, name);
  if (!(name in redis)) redis.defineCommand(name, { lua });
  return fromStore(Reflect.get(redis, name).call(redis, keys.length, ...keys, ...args));
}
