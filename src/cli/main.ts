#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { toFailure } from "../common/errors.js";
import { chatCommand } from "./commands/chat.js";
import { convertCommand } from "./commands/convert.js";
import { lifecycleCommands } from "./commands/lifecycle.js";
import { listCommand } from "./commands/list.js";
import { logsCommand } from "./commands/logs.js";
import { rateCommand } from "./commands/rate.js";
import { serveCommand } from "./commands/serve.js";
import { showCommand } from "./commands/show.js";
import { submitCommand } from "./commands/submit.js";
import { printable } from "./terminal.js";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };
const program = new Command("paddock")
  .description("Take a chat model from a Hugging Face repository to a checked, served endpoint.")
  .version(version)
  .addHelpText("after", "\nExample:\n  paddock serve HuggingFaceTB/SmolLM2-135M-Instruct");
for (const command of [
  serveCommand,
  submitCommand,
  listCommand,
  showCommand,
  logsCommand,
  chatCommand,
  ...lifecycleCommands,
  convertCommand,
 rateCommand,
]) {
  program.addCommand(command.showHelpAfterError("(add --help for usage)"));
}

// A reader such as `head` may close the pipe early.
process.stdout.on("error", () => process.exit());
try {
  await program.parseAsync();
} catch (error) {
  console.error(`paddock: ${printable(toFailure(error).message)}`);
  process.exitCode = 1;
}
