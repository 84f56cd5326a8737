import { defined } from "../../input/validation.js";
import { Client } from "../client.js";
import { submitAndFollow } from "../follow.js";
import { clientCommand, type ClientOptions, parseCount, sourceName } from "../options.js";
import { readSettingsFile } from "../settings-file.js";

interface BlendOptions extends ClientOptions {
  settings?: string;
  name?: string;
  reward?: string;
  samples?: number;
  wait: boolean;
}

async function blend(members: string[], options: BlendOptions): Promise<void> {
  const body = {
    ...(options.settings === undefined ? {} : (await readSettingsFile(options.settings)).settings),
    ...defined({
      submissions: members.length > 0 ? members : undefined,
      model_name: options.name,
      reward_repo: options.reward && sourceName(options.reward),
      num_samples: options.samples,
    }),
  };
  const route = body.reward_repo || body.num_samples ? "submit_reward_blend" : "submit_blend";
  await submitAndFollow(new Client(options.url), route, body, options);
}

export const blendCommand = clientCommand(
  "blend",
  "submit a blend, in which one member answers each turn",
  "paddock blend openai-community-gpt2_v1 distilbert-distilgpt2_v1",
)
  .argument("[model...]", "the members: submissions, or models of the folder")
  .option("--settings <file>", "a blend as JSON or YAML, which can override members' settings")
  .option("--name <name>", "a display name")
  .option("--reward <model>", "let this reward model pick among all members' candidates")
  .option("--samples <count>", "candidates for each reply of a reward blend (default: 4, or one a member)", parseCount)
  .option("--no-wait", "print the submission's id, and return at once")
  .action(blend);
