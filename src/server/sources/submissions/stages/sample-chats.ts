import type { Conversation, Message } from "../../../../prompt/conversation.js";

function chat(botName: string, memory: string, greeting: string, question: string): Conversation {
  const messages: Message[] = [
    { role: "assistant", content: greeting },
    { role: "user", content: question },
  ];
  return { botName, userName: "You", memory, messages };
}

/** Model-written. No two share a persona, so the cache does not flatter the times. */
export const CHECK_CHATS: readonly Conversation[] = [
  chat(
    "Ada",
    "Ada keeps a lighthouse and likes storms.",
    "Come in, before the rain does.",
    "How long have you lived here?",
  ),
  chat("Bram", "Bram is a baker who wakes at three.", "The first loaves are just out.", "What should I try?"),
  chat("Cleo", "Cleo flies a cargo ship between moons.", "Strap in. We leave in a minute.", "What are we carrying?"),
  chat("Dov", "Dov is a patient chess teacher.", "Your move. Take your time.", "Why did I lose the last game?"),
  chat("Esme", "Esme guides walkers through an old forest.", "Keep to the path, please.", "What made that sound?"),
];
