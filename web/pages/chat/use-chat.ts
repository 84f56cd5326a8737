import { useEffect, useState } from "react";
import { type ApiError, call, toApiError, api } from "../../lib/api.js";
import { useTabState } from "../../lib/hooks.js";
import { newId } from "../../lib/session.js";
import { streamReply, type Turn, type Feedback } from "./stream.js";

export interface ChatState {
  turns: Turn[];
  /** While a reply is written. */
  running?: { stop: AbortController; turn?: Turn };
  error?: ApiError;
  say: (content: string) => Promise<void>;
  retry: () => void;
  rate: (turn: Turn, thumb: Feedback) => void;
  clear: () => void;
}

const newChat = (): { id: string; turns: Turn[] } => ({ id: newId(), turns: [] });
const give = (turn: Turn, kind: Feedback): Promise<unknown> =>
  call(api.v1.feedback.$post, { json: { completion_id: turn.id ?? "", kind } });

/** `fields` go into every request. */
export function useChat(model: string, system: string, fields: object): ChatState {
  const [{ id, turns }, setChat] = useTabState(`chat ${model}`, newChat());
  const [running, setRunning] = useState<ChatState["running"]>();
  const [error, setError] = useState<ApiError>();
  const current = running?.stop;
  useEffect(() => () => current?.abort(), [current]);

  async function answer(history: Turn[]): Promise<void> {
    const stop = new AbortController();
    const messages = [
      ...(system ? [{ role: "system" as const, content: system }] : []),
      ...history.map(({ role, content }) => ({ role, content })),
    ];
    const body = { ...fields, model, messages, conversation_id: id };
    setChat({ id, turns: history });
    setError(undefined);
    setRunning({ stop });
    let turn: Turn | undefined;
    try {
      for await (turn of streamReply(body, stop.signal)) setRunning({ stop, turn });
    } catch (failure) {
      if (!stop.signal.aborted) setError(toApiError(failure));
    }
    if (turn?.content || turn?.details) setChat({ id, turns: [...history, turn] });
    setRunning(undefined);
  }

  return {
    turns,
    running,
    error,
    say: (content) => answer([...turns, { role: "user", content }]),
    retry() {
      const last = turns.at(-1);
      // The retry matters more than its record.
      if (last?.id) give(last, "retry").catch(() => undefined);
      void answer(last?.role === "assistant" ? turns.slice(0, -1) : turns);
    },
    rate(turn, thumb) {
      const rated = (each: Turn): Turn => (each.id === turn.id ? { ...each, thumb } : each);
      give(turn, thumb).then(
        () => setChat((chat) => ({ ...chat, turns: chat.turns.map(rated) })),
        (failure: unknown) => setError(toApiError(failure)),
      );
    },
    clear: () => setChat(newChat()),
  };
}
