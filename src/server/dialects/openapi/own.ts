// Chaiverse's routes, and paddock's own.
import { chatSchema, scoreSchema } from "../chaiverse/chat.js";
import type { Operations } from "./operation.js";

export const OWN: Record<string, Operations> = {
  Submissions: {
    "POST /models/{id}/chat": { summary: "Reply as a character", body: chatSchema },
  },
  Endpoints: {
    "POST /endpoints/{name}/chat": { summary: "Reply as a character", body: chatSchema },
    "POST /endpoints/{name}/score": { summary: "Score replies by the reward model", body: scoreSchema },
  },
};
