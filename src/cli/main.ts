#!/usr/bin/env node
import { toFailure } from "../errors/errors.js";
import { program } from "./program.js";
import { printable } from "./terminal.js";

// A reader such as `head` may close the pipe early.
process.stdout.on("error", () => process.exit());
// The title replaces the arguments in the list of processes, where other users could read a key or an invite link.
program.hook("preAction", (_, command) => void (process.title = `paddock ${command.name()}`));
try {
  await program.parseAsync();
} catch (error) {
  console.error(`paddock: ${printable(toFailure(error).message)}`);
  process.exitCode = 1;
}
