import type { ReactNode } from "react";
import { AreaField, TextField, typedNumber } from "../../components/field.js";
import type { ModelInfo } from "../../lib/types.js";

const LABELS = { max_output_tokens: "Reply tokens", max_input_tokens: "Prompt tokens", best_of: "Candidates" };
type Limit = keyof typeof LABELS;
const LIMITS = Object.keys(LABELS) as Limit[];

/** As typed. An empty limit is not sent, so the model answers as it does everywhere else. */
export type ChatSettings = Partial<Record<Limit, string>> & { system: string };
export const NO_SETTINGS: ChatSettings = { system: "" };

/** An endpoint has no record, and a blend's members differ. */
function ownLimit(info: ModelInfo | undefined, key: Limit): number | null | undefined {
  return (info?.submission_type === "reward_blend" && key === "best_of" ? info.members?.[0] : info)
    ?.generation_params?.[key];
}

export function requestFields(settings: ChatSettings, info: ModelInfo | undefined): object {
  const limits = Object.fromEntries(LIMITS.map((key) => [key, typedNumber(settings[key] ?? "")]));
  return {
    ...limits,
    // The console keeps the history, so a long chat loses its oldest messages rather than fail.
    truncation: "auto",
    // Asking for the one candidate would hold its text back until it is scored.
    return_candidates: (limits.best_of ?? ownLimit(info, "best_of") ?? 1) !== 1,
  };
}

interface SettingsProps {
  settings: ChatSettings;
  info: ModelInfo | undefined;
  onChange: (settings: ChatSettings) => void;
}

export function SettingsFields({ settings, info, onChange }: SettingsProps): ReactNode {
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
              placeholder={String(ownLimit(info, key) ?? "")}
              value={settings[key] ?? ""}
              onValue={(text) => onChange({ ...settings, [key]: text })}
            />
          ))}
        </div>
      </div>
    </details>
  );
}
