import { innerScript } from "../../../core/claude/shell/wrappers.ts";
import { type Component, type Components, isObject } from "./components.ts";
import { credentialsInShell, fingerprintOf } from "./hook-credentials.ts";
import { credentialAmong, isCredential, splitScheme } from "./literals.ts";
import { REFERENCE, reference } from "./pool-variables.ts";
import type { Server } from "./server-schema.ts";

/** Gives a variable to write in a literal's place. `key` is what the definition calls the value. */
type Withhold = (key: string, value: string) => string;

/** Puts a variable in the place of each literal that could be a credential, and requires them all. */
export function withoutCredentials(
  server: Server,
  label: string,
  owner: Component,
  components: Components,
): Server {
  const { variables } = components;
  const withhold: Withhold = (key, value) => {
    const [scheme, secret] = splitScheme(value);
    const bare = withoutSecretDefaults(key, secret);
    if (bare !== secret && !isCredential(key, bare)) return scheme + bare;
    const field = /^authorization$/i.test(key) ? "TOKEN" : key.replace(/^x-/i, "");
    return scheme + reference(variables.nameFor(label, field, secret));
  };
  const { command, args, ...fields } = server;
  const clean: Server = { command, args: args && cleanArguments(server, withhold) };
  Object.assign(clean, cleanValue("", fields, withhold));
  const words = [command ?? "", ...(clean.args ?? [])];
  const script = innerScript(words);
  const shell = [command, script, server.headersHelper].flatMap((text) =>
    credentialsInShell(text ?? ""),
  );
  for (const fingerprint of shell.map(fingerprintOf)) {
    components.refuse(owner, {
      problem: `holds what could be a credential in a shell command (fingerprint ${fingerprint})`,
      remedy: `Read it from a variable. If it is none, pass --accept-secret ${fingerprint}.`,
      fingerprint,
    });
  }
  const expanded = {
    ...clean,
    headersHelper: undefined,
    args: words.filter((word) => word !== script),
  };
  for (const [, name = "", fallback] of JSON.stringify(expanded).matchAll(REFERENCE))
    if (fallback === undefined) variables.require(name, owner.name);
  return clean;
}

function cleanArguments({ command = "", args = [] }: Server, withhold: Withhold): string[] {
  const words = [command, ...args];
  const script = innerScript(words);
  return args.map((word, index) => {
    const found = word === script ? undefined : credentialAmong(words, index + 1);
    if (!found) return word;
    const key = found.key.length > 1 ? found.key : word.includes("://") ? "URL" : "SECRET";
    return word.slice(0, word.length - found.value.length) + withhold(key, found.value);
  });
}

/** Goes through every field, since a newer Claude Code may have more than are known here. */
function cleanValue(key: string, value: unknown, withhold: Withhold): unknown {
  if (Array.isArray(value)) return value.map((item) => cleanValue(key, item, withhold));
  if (isObject(value)) {
    const entries = Object.entries(value);
    return Object.fromEntries(
      entries.map(([name, item]) => [name, cleanValue(name, item, withhold)]),
    );
  }
  if (typeof value !== "string" || key === "headersHelper") return value;
  return isCredential(key, value) ? withhold(key, value) : value;
}

/** `${TOKEN:-abc}` already names its variable. */
function withoutSecretDefaults(key: string, value: string): string {
  return value.replace(REFERENCE, (whole, name: string, fallback = "") =>
    isCredential(name, fallback) || isCredential(key, fallback) ? reference(name) : whole,
  );
}
