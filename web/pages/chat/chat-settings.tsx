import type { ReactNode } from "react";
import { AreaField, TextField, typedNumber } from "../../components/field.js";
import type { ModelInfo } from "../../lib/types.js";

const LABELS = { max_tokens: "Reply tokens", max_input_tokens: "Prompt tokens", best_of: "Candidates" };
type Limit = keyof typeof LABELS;
const LIMITS = Object.keys(LABELS) as Limit[];
const REPLY_TOKENS = 256;

/** As typed. An empty limit is the model's usual one. */
export type ChatSettings = Record<Limit | "system", string>;
export const NO_SETTINGS: ChatSettings = { system: "", max_tokens: "", max_input_tokens: "", best_of: "" };

/** An endpoint has no record, and keeps to its models' own settings. */
function usualLimits(info: ModelInfo | undefined): Partial<Record<Limit, number>> & { stop?: string[] } {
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

export function requestFields(settings: ChatSettings, info: ModelInfo | undefined): object {
  const usual = usualLimits(info);
  const limits = Object.fromEntries(LIMITS.map((key) => [key, typedNumber(settings[key]) ?? usual[key]]));
  // Asking for the one candidate would hold its text back until it is scored.
  return { ...usual, ...limits, return_candidates: (limits.best_of ?? 1) !== 1 };
}

interface SettingsProps {
  settings: ChatSettings;
  info: ModelInfo | undefined;
  onChange: (settings: ChatSettings) => void;
}

export function SettingsFields({ settings, info, onChange }: SettingsProps): ReactNode {
  const usual = usualLimits(info);
  return (
    <details>
      <summary className="small">Persona and limits</summary>
      <div className="stack">
        <AreaField
          label="System message"
          rows={3}
          value={settings.system}
          onValue={(system) => onChange({ ...settings, system })}
        />
        <div className="fields">
          {LIMITS.map((key) => (
            <TextField
              key={key}
              label={LABELS[key]}
              inputMode="numeric"
              placeholder={String(usual[key] ?? "")}
              value={settings[key]}
              onValue={(text) => onChange({ ...settings, [key]: text })}
            />
          ))}
        </div>
      </div>
    </details>
  );
}
