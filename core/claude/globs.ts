/** Makes globs that are relative to a subfolder mean the same from the repository's root. */
export function globsUnder(folder: string, globs = ["**"]): string[] {
  const prefix = folder.replace(/[\\*?[\]]|^[#!]/g, "\\$&");
  return globs.map((glob) => {
    const [, negation, pattern = ""] = /^(!?)(.*)$/s.exec(glob) ?? [];
    // As in a .gitignore, a pattern with no slash before its end matches at any depth.
    const isAnchored = pattern === "**" || /\/./.test(pattern);
    return `${negation}${prefix}/${isAnchored ? pattern.replace(/^\.?\//, "") : `**/${pattern}`}`;
  });
}
