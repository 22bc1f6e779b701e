import { skimShell } from "../../../core/claude/shell/syntax.ts";
import { innerScript } from "../../../core/claude/shell/wrappers.ts";
import { digestOf, shortDigest } from "../../../core/digest.ts";
import { Document } from "../../preflight/document.ts";
import { findSecrets } from "../../preflight/secrets.ts";
import type { SourceFile } from "../collector.ts";
import { displayPath } from "../locations.ts";
import type { Component, Components } from "./components.ts";
import { type Hook, invocationOf } from "./hook-schema.ts";
import { credentialAmong, generatedIn, isCredential, WEBHOOK } from "./literals.ts";

interface Found {
  /** For --accept-secret. */
  fingerprint: string;
  /** Set if it is in one of the hook's files. */
  origin?: string;
  line?: number;
}

/** A hook has no field that a variable could fill for it, so each of these stops the build. */
export function credentialsInHook(hook: Hook): Found[] {
  return literalsIn(hook).map((value) => ({ fingerprint: fingerprintOf(value) }));
}

export function credentialsInFiles(files: SourceFile[]): Found[] {
  return files
    .map((file) => new Document(file))
    .flatMap((document): Found[] => [
      ...findSecrets(document).filter(({ structural, line }) => !structural && line),
      ...Array.from(document.text.matchAll(new RegExp(WEBHOOK, "g")), ({ 0: url, index }) => ({
        fingerprint: fingerprintOf(url),
        ...document.at(index),
      })),
    ]);
}

export function refuseCredentials(
  found: Found[],
  files: SourceFile[],
  owner: Component,
  components: Components,
): void {
  for (const { fingerprint, origin, line } of found) {
    const place = origin && displayPath(components.collector.locations, origin);
    // Denying only the hook would leave a plugin's script in the bundle.
    const script = owner.plugin && files.find((file) => file.origin === origin);
    components.refuse(
      { ...owner, name: script?.path ?? owner.name },
      {
        problem: `holds what could be a credential${place ? ` in ${place}:${line}` : ""} (fingerprint ${fingerprint})`,
        remedy: `Read it from a variable that the pool sets. If it is none, pass --accept-secret ${fingerprint}.`,
        fingerprint,
      },
    );
  }
}

export function fingerprintOf(value: string): string {
  return shortDigest(digestOf("hook\0", value));
}

function literalsIn(hook: Hook): string[] {
  const invocation = invocationOf(hook);
  if (typeof invocation === "string") return credentialsInShell(invocation);
  if (invocation) return credentialsInWords(invocation);
  return credentialsInFields({ url: hook.url, headers: hook.headers, input: hook.input });
}

/** For hooks or servers that stay behind, within a file that would travel as it is. */
export function holdsCredential(definitions: unknown): boolean {
  return credentialsInFields(definitions).length > 0;
}

function credentialsInFields(value: unknown, key = ""): string[] {
  if (key === "args" && Array.isArray(value))
    return credentialsInWords(["program", ...value.map(String)]);
  if (typeof value === "object")
    return Object.entries(value ?? {}).flatMap(([inner, item]) => credentialsInFields(item, inner));
  if (typeof value !== "string" || /^(prompt|description|matcher|if|statusMessage)$/.test(key))
    return [];
  if (key === "command" || key === "headersHelper") return credentialsInShell(value);
  return isCredential(key, value) ? [value] : [];
}

export function credentialsInShell(script: string): string[] {
  const found: string[] = [];
  skimShell(script, (node, { descend }) => {
    if (node.type === "Assignment" && node.value.type === "Word") {
      if (isCredential(node.name, node.value.value)) found.push(node.value.value);
    } else if (node.type === "Command" && node.name) {
      const words = node.args.flatMap((word) => (word.type === "Word" ? word.value : []));
      found.push(...credentialsInWords([node.name.value, ...words]));
    }
    descend();
  });
  // Such as one in a here-document, or in a pattern.
  return [
    ...found,
    ...generatedIn(script).filter((run) => !found.some((each) => each.includes(run))),
  ];
}

function credentialsInWords(words: string[]): string[] {
  // A guard looks for credentials with patterns that resemble them.
  if (/^([ef]?grep|rg|sed|awk)$/.test(words[0] ?? "")) return [];
  const nested = innerScript(words);
  return words.flatMap((word, index) =>
    word === nested ? credentialsInShell(word) : (credentialAmong(words, index)?.value ?? []),
  );
}
