const LOCAL =
  /:\/\/(?:[^\s/@]*@)?(?:(?:[\w.-]+\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\]|host\.docker\.internal)(?![\w.-])/i;

/** Hosted servers that take no request without a login. Curated: nothing is refused on a guess. */
const NEEDS_LOGIN =
  /https:\/\/mcp\.(?:asana\.com|atlassian\.com|figma\.com|linear\.app|notion\.com|sentry\.dev|slack\.com|stripe\.com|supabase\.com|vercel\.com)(?![\w.-])/;

/** Whether some text has a URL that means the machine on which it is used. */
export function isLocalAddress(text: string): boolean {
  return LOCAL.test(text);
}

export function needsLogin(url: string): boolean {
  return NEEDS_LOGIN.test(url);
}
