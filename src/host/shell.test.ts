import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { POSIX_SHELL, POWERSHELL } from "./shell.js";

const WORDS = ["plain", "", "/my models/reward", "it's", 'say "hi"', "$HOME `id` *", "a\\b\nc", "~", "http://[::1]:80"];

test("sh reads a quoted word back as it was", () => {
  const script = `printf '%s\\0' ${WORDS.map(POSIX_SHELL.quote).join(" ")}`;
  expect(execFileSync("sh", ["-c", script], { encoding: "utf8" }).split("\0").slice(0, -1)).toEqual(WORDS);
});

test("for PowerShell, quotes are doubled and backslashes are left alone", () => {
  expect(["plain", "C:\\my models", "it's Ada’s", "@all"].map(POWERSHELL.quote)).toEqual([
    "plain",
    "'C:\\my models'",
    "'it''s Ada’’s'",
    "'@all'",
  ]);
  expect(POWERSHELL.assign("DEFAULT_MODEL", "app")).toBe("$env:DEFAULT_MODEL = 'app'");
});
