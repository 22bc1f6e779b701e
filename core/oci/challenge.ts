export interface Challenge {
  /** In lower case, as are the names of the parameters. */
  scheme: string;
  parameters: Map<string, string>;
}

const WORD_OR_PARAMETER = /([\w!#$%&'*+.^`|~-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** Reads WWW-Authenticate, which may hold several challenges. A token is preferred to a password. */
export function chooseChallenge(header = ""): Challenge | undefined {
  const challenges: Challenge[] = [];
  for (const [, word = "", quoted, bare] of header.matchAll(WORD_OR_PARAMETER)) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) challenges.push({ scheme: word.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(word.toLowerCase(), value);
  }
  const find = (wanted: string) => challenges.find(({ scheme }) => scheme === wanted);
  return find("bearer") ?? find("basic");
}
