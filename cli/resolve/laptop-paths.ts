import type { Locations } from "./locations.ts";

const DESKTOP_PATH =
  /(^|[\s=:,;"']|:\/\/(?=\/))(~\/|\$\{?HOME\b|[A-Za-z]:\\|\/(Users|home|Applications|Library|Volumes|opt\/homebrew|mnt\/[a-z])\/)/;

/** Whether text has a path that only a desktop has, alone or as in `-Djava.home=/Users/a/jdk`. */
export function isDesktopPath(text: string): boolean {
  return DESKTOP_PATH.test(text);
}

/** Whether text spells out the home, the repository or the user scope of this machine. */
export function namesThisMachine(text: string, { home, repository, configDir }: Locations) {
  const words = text.replaceAll("file://", "").split(/[=:,;"'(]|\s(?=\/)/);
  return [home, repository, configDir].some((dir) =>
    words.some((word) => word === dir || word.startsWith(`${dir}/`)),
  );
}
