import manifest from "../package.json" with { type: "json" };

export const VERSION: string = manifest.version;
export const PI_VERSION: string = manifest.peerDependencies["@earendil-works/pi-coding-agent"];
export const SANDBOX_IMAGE = `promote-sandbox:${VERSION}`;
/** The `claude` runtime counts on parts of its protocol that may change in any release. */
export const CLAUDE_CODE_VERSION = "2.1.358";
