import { type ReactNode, useEffect, useRef, useState } from "react";
import { Bubble, Composer } from "../../components/conversation.js";
import { AreaField, TextField, typedNumber } from "../../components/field.js";
import { ErrorNote } from "../../components/page.js";
import { type ApiError, call, path, toApiError } from "../../lib/api.js";
import { useResource, useTabState } from "../../lib/hooks.js";
import type { ModelInfo } from "../../lib/types.js";
import { Inspector } from "./inspector.js";
import { streamReply, type Turn } from "./stream.js";

const LIMITS = { max_tokens: "Reply tokens", max_input_tokens: "Prompt tokens", best_of: "Candidates" };
const THUMBS = { thumbs_up: "Good", thumbs_down: "Bad" };
const REPLY_TOKENS = 256;

/** An endpoint has no record, and keeps to its models' own settings. */
function usualLimits(info: ModelInfo | undefined): Partial<Record<keyof typeof LIMITS, number>> & { stop?: string[] } {
  const members = info ? (info.members ?? [info]) : [];
  const params = members[0]?.generation_params;
  // Without its own chat template, a model does not know where its turn ends.
  const plain = members.find(({ formatter }) => formatter !== "auto")?.generation_params;
  return {
    max_tokens: plain?.max_output_tokens ?? REPLY_TOKENS,
    max_input_tokens: params?.max_input_tokens,
    best_of: info?.submission_type === "blend" ? undefined : params?.best_of,
    stop: plain?.stopping_words,
  };
}

const newChat = (): { id: string; turns: Turn[] } => ({
  id: crypto.getRandomValues(new BigUint64Array(1)).join(),
  turns: [],
});

export function Chat({ model }: { model: string }): ReactNode {
  const usual = usualLimits(useResource<ModelInfo>(path`models/${model}?logs=false`).data);
  const [{ id: chatId, turns }, setChat] = useTabState(`chat ${model}`, newChat());
  const [settings, setSettings] = useTabState(`chat settings ${model}`, {
    system: "",
    max_tokens: "",
    max_input_tokens: "",
    best_of: "",
  });
  const [running, setRunning] = useState<{ stop: AbortController; turn?: Turn }>();
  const [error, setError] = useState<ApiError>();
  const [inspected, setInspected] = useState<string>();
  const scroller = useRef<HTMLDivElement>(null);
  const setTurns = (next: Turn[]): void => setChat({ id: chatId, turns: next });
  const stop = running?.stop;
  useEffect(() => () => stop?.abort(), [stop]);
  useEffect(() => void scroller.current?.scrollTo({ top: scroller.current.scrollHeight }), [turns.length, running]);

  async function answer(history: Turn[]): Promise<void> {
    const stop = new AbortController();
    const limits = {
      ...usual,
      ...Object.fromEntries(
        (Object.keys(LIMITS) as (keyof typeof LIMITS)[]).map((key) => [key, typedNumber(settings[key]) ?? usual[key]]),
      ),
    };
    const messages = [
      ...(settings.system ? [{ role: "system", content: settings.system }] : []),
      ...history.map(({ role, content }) => ({ role, content })),
    ];
    setTurns(history);
    setError(undefined);
    setInspected(undefined);
    setRunning({ stop });
    let turn: Turn | undefined;
    try {
      // Asking for the one candidate would hold its text back until it is scored.
      for await (turn of streamReply(
        {
          model,
          messages,
          ...limits,
          conversation_id: chatId,
          return_candidates: limits.best_of !== 1 && limits.best_of !== undefined,
        },
        stop.signal,
      )) {
        setRunning({ stop, turn });
      }
    } catch (failure) {
      if (!stop.signal.aborted) setError(toApiError(failure));
    }
    if (turn?.content || turn?.details) setTurns([...history, turn]);
    setRunning(undefined);
  }

  const give = (turn: Turn, kind: string): Promise<unknown> =>
    call("v1/feedback", { body: { completion_id: turn.id, kind } });
  function rate(turn: Turn, thumb: string): void {
    give(turn, thumb).then(
      () =>
        setChat((chat) => ({
          ...chat,
          turns: chat.turns.map((each) => (each.id === turn.id ? { ...each, thumb } : each)),
        })),
      (failure: unknown) => setError(toApiError(failure)),
    );
  }
  function retry(): void {
    const last = turns.at(-1);
    // The retry matters more than its record.
    if (last?.id) give(last, "retry").catch(() => undefined);
    void answer(last?.role === "assistant" ? turns.slice(0, -1) : turns);
  }

  const shown =
    turns.find(({ id }) => id !== undefined && id === inspected) ?? turns.findLast(({ details }) => details);
  const tools = (turn: Turn, isLast: boolean): ReactNode =>
    !running && (
      <div className="tools">
        {turn.id &&
          Object.entries(THUMBS).map(([thumb, label]) => (
            <button
              key={thumb}
              className={`quiet ${thumb}`}
              aria-pressed={turn.thumb === thumb}
              onClick={() => rate(turn, thumb)}
            >
              {label}
            </button>
          ))}
        {isLast && (
          <button className="quiet" onClick={retry}>
            Retry
          </button>
        )}
        {turn.details && turn !== shown && (
          <button className="quiet" onClick={() => setInspected(turn.id)}>
            Inspect
          </button>
        )}
      </div>
    );
  return (
    <div className="chat">
      <section className="card" aria-label="Conversation">
        <div
          ref={scroller}
          className="transcript"
          role="log"
          aria-label="Messages"
          aria-busy={running !== undefined}
          tabIndex={0}
        >
          {turns.length === 0 && <p className="placeholder">Say something to {model}.</p>}
          <ol className="turns">
            {turns.map((turn, index) => (
              <Bubble
                key={index}
                mine={turn.role === "user"}
                speaker={turn.model ?? "You"}
                footer={tools(turn, index === turns.length - 1)}
              >
                {turn.content || <em className="muted">It said nothing.</em>}
              </Bubble>
            ))}
            {running && (
              <Bubble mine={false} speaker={running.turn?.model ?? model}>
                {running.turn?.content || <span className="spinner" />}
              </Bubble>
            )}
          </ol>
        </div>
        <ErrorNote error={error} />
        <Composer
          label="Write a message"
          busy={running !== undefined}
          autoFocus
          onSend={(content) => answer([...turns, { role: "user", content }])}
          onStop={() => stop?.abort()}
        />
        <div className="chat-foot">
          <details>
            <summary className="small">Persona and limits</summary>
            <div className="stack">
              <AreaField
                label="System message"
                rows={3}
                value={settings.system}
                onValue={(system) => setSettings({ ...settings, system })}
              />
              <div className="fields">
                {(Object.keys(LIMITS) as (keyof typeof LIMITS)[]).map((key) => (
                  <TextField
                    key={key}
                    label={LIMITS[key]}
                    inputMode="numeric"
                    placeholder={String(usual[key] ?? "")}
                    value={settings[key]}
                    onValue={(text) => setSettings({ ...settings, [key]: text })}
                  />
                ))}
              </div>
            </div>
          </details>
          {turns.length > 0 && !running && (
            <button className="quiet" onClick={() => setChat(newChat())}>
              New chat
            </button>
          )}
        </div>
      </section>
      <Inspector turn={shown} />
    </div>
  );
}
