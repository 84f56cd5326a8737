// What an invite lets its guest vote on: some models, and some scenes.
import type { InviteScope } from "../accounts/routes.js";
import { setChoice } from "./battles/choices.js";
import { enterRivals } from "./entrants.js";
import type { ArenaServices } from "./services.js";

export const inviteScope =
  (services: ArenaServices): InviteScope =>
  async ({ models, characters, chats, scene_sets }, asker) => {
    const choice = { characters, chats, scene_sets };
    for (const open of await services.arena.scenes.sourcesOf(choice, asker.caller)) await open();
    return {
      models: await enterRivals(services, models, asker),
      admit: (guest) => setChoice(services.db, guest, choice, asker.caller),
    };
  };
