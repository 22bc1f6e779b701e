import { Option } from "commander";

export function retryChecksOption(): Option {
  return new Option("--retry-checks", "drop this revision's verdicts, and check it again");
}

export function skipChecksOption(): Option {
  const description = "in an emergency, admit this one revision unchecked (history records it)";
  return new Option("--skip-checks", description).conflicts("retryChecks");
}
