import { randomBytes } from "node:crypto";
import { appendFileSync, cpSync, globSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** A home and a project on disk, and the ways in which the cases change them. */
export class Input {
  readonly config: string;
  readonly project: string;
  #edits = 0;

  private constructor(root: string) {
    this.config = join(root, "claude");
    this.project = join(root, "project");
    write(join(this.project, ".git/HEAD"), "ref: refs/heads/main\n");
    write(join(this.project, "CLAUDE.md"), "Amounts are integer cents.\n");
  }

  /** A copy of a Claude Code configuration folder. The original is never changed. */
  static copyOf(config: string, root: string): Input {
    const input = new Input(root);
    for (const folder of globSync("{skills,commands,agents,CLAUDE.md}", { cwd: config })) {
      cpSync(join(config, folder), join(input.config, folder), {
        recursive: true,
        dereference: true,
      });
    }
    return input;
  }

  /**
   * Skills shaped like public ones: about 7 files and 150 kB for each, most of the bytes in a few
   * binary assets, and the whole compressing to a little under half.
   */
  static generate(seed: number, bytes: number, root: string): Input {
    const input = new Input(root);
    const random = seeded(seed);
    const skills = Math.max(2, Math.round(bytes / 153_000));
    const words = Array.from({ length: 900 }, () =>
      Math.floor(random() * 26 ** (2 + random() * 4)).toString(36),
    );
    const word = () => words[Math.floor(random() ** 3 * words.length)] ?? "";
    const prose = (size: number) =>
      Array.from({ length: size / 4.6 }, (_, i) => word() + (i % 14 === 13 ? "\n" : " ")).join("");
    const asset = (size: number) =>
      Buffer.from(Array.from({ length: size }, (_, i) => (i % 64 < 24 ? random() * 256 : 0)));
    for (let skill = 0; skill < skills; skill++) {
      const dir = join(input.config, "skills", `skill-${skill}`);
      const text = (bytes * 0.35) / skills / 6;
      write(
        join(dir, "SKILL.md"),
        `---\ndescription: ${JSON.stringify(prose(120))}\n---\n${prose(text)}`,
      );
      for (let file = 0; file < 5; file++) {
        write(
          join(dir, file < 3 ? "references" : "examples", `${file}.md`),
          prose(text * 2 * random()),
        );
      }
      if (skill % 14 !== 0) continue;
      const size = (bytes * 0.65) / Math.ceil(skills / 14) / 18;
      for (let file = 0; file < 18; file++) write(join(dir, "assets", `${file}.bin`), asset(size));
    }
    return input;
  }

  /** One skill, with files of these sizes that do not compress. */
  static oneSkill(sizes: number[], root: string): Input {
    const input = new Input(root);
    const dir = join(input.config, "skills/large");
    write(join(dir, "SKILL.md"), "---\ndescription: Has large files\n---\n");
    for (const [file, size] of sizes.entries()) write(join(dir, `${file}.bin`), randomBytes(size));
    return input;
  }

  get firstSkill(): string {
    return basename(dirname(this.#skills()[0] ?? ""));
  }

  /** Edits one skill, a different one each time. */
  editOne(): void {
    const skills = this.#skills();
    this.#edit(skills[(this.#edits * 5 + 1) % skills.length] ?? "");
  }

  /** Changes every skill, so that nothing that was pushed before can be reused. */
  editAll(): void {
    for (const skill of this.#skills()) this.#edit(skill);
  }

  #skills(): string[] {
    return globSync(join(this.config, "skills/*/SKILL.md")).sort();
  }

  #edit(path: string): void {
    appendFileSync(path, `\nEdit ${++this.#edits} at ${Date.now()}.\n`);
  }
}

export function write(path: string, data: string | Buffer): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, data);
}

export function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}
