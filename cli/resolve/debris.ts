const DEBRIS = [
  /^\.(git|hg|svn|jj)$/,
  /^(node_modules|\.?venv|\.tox|__pycache__|\.(pytest|mypy|ruff)_cache|\.ipynb_checkpoints)$/,
  /^(\.DS_Store|Thumbs\.db|desktop\.ini|\.coverage|\.idea|nohup\.out|npm-debug\.log)$/,
  /^\._|^\.#|~$|\.(py[co]|sw[op]|egg-info)$|:Zone\.Identifier$/,
  /^\.env(rc|\..*)?$(?<!\.(example|sample|template|dist))/i,
  /^(\.credentials\.json|\.claude\.json|settings\.local\.json|\.mcp\.json|\.netrc|promote\.deny)$/,
];

/** Whether a file's or folder's name shows that it belongs to this machine, not to a skill. */
export function isDebris(name: string): boolean {
  return DEBRIS.some((pattern) => pattern.test(name));
}
