import { settingsCommand } from "../settings-command.js";

export const arenaCommand = settingsCommand(
  "arena",
  "show or change the arena's settings",
  "min_voters=5",
  "auto_retire=false",
);
