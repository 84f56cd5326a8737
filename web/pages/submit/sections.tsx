import type { ReactNode } from "react";
import { SelectField, TextField } from "../../components/field.js";
import { Card, Loading, Stats } from "../../components/page.js";
import { bytes, compact } from "../../lib/format.js";
import type { Answer } from "../../lib/hooks.js";
import type { Defaults, InspectionInfo } from "../../lib/types.js";
import type { Draft } from "./draft.js";
import type { FieldErrors } from "./field-errors.js";

export interface SectionProps {
  draft: Draft;
  defaults: Defaults;
  errors: FieldErrors;
  inspection: Answer<InspectionInfo>;
  change: (changes: Partial<Draft>) => void;
}

const PARAM_LABELS: Partial<Record<string, string>> = {
  temperature: "Temperature",
  top_p: "Top p",
  top_k: "Top k",
  min_p: "Min p",
  presence_penalty: "Presence penalty",
  frequency_penalty: "Frequency penalty",
  repetition_penalty: "Repetition penalty",
  stopping_words: "Stopping words",
  max_input_tokens: "Max input tokens",
  max_output_tokens: "Max output tokens",
  best_of: "Best of",
  truncation_step: "Truncation step",
  reward_max_token_input: "Reward window",
  early_rejection_tokens: "Reject early, at token",
};

/** A pasted value that is no option stays in view, beside its error. */
export function including(value: string, options: (readonly [string, string])[]): (readonly [string, string])[] {
  return options.some(([name]) => name === value)
    ? options
    : [...options, [value, value.startsWith("{") ? "Pasted templates" : value]];
}

function Inspected({
  inspection: { data, error, stale },
  errors,
}: Pick<SectionProps, "inspection" | "errors">): ReactNode {
  if (!data) return stale && <Loading>Reading its config and tensor headers…</Loading>;
  const { model, memory_bytes: memory, capacity_bytes: capacity, problem } = data;
  return (
    <div role="status" className="inspected" aria-busy={stale}>
      <p className={error ? "note warn" : problem ? "note bad" : "note good"}>
        {error
          ? "Correct the fields that are marked."
          : problem
            ? (errors[""] ?? "It will not work as it is set.")
            : `It will work: a ${model.architecture} that fits this machine's ${bytes(capacity)}.`}
      </p>
      <Stats
        stats={{
          Parameters: compact(model.parameters),
          "On disk": model.quantization === "auto" ? "To be measured" : bytes(model.bytes[model.quantization] ?? 0),
          "In memory": memory === null ? "–" : bytes(memory),
          Context: model.context_tokens.toLocaleString("en"),
        }}
      />
      {model.notes.map((note) => (
        <p key={note} className="muted small">
          {note}
        </p>
      ))}
    </div>
  );
}

export function ModelSection({
  draft,
  errors,
  inspection,
  change,
  token,
  onToken,
}: SectionProps & { token: string; onToken: (token: string) => void }): ReactNode {
  const sizes = Object.entries(inspection.data?.model.bytes ?? {}).map(
    ([type, size]) => [type, `${type} (${bytes(size)})`] as const,
  );
  return (
    <Card title="Model">
      <TextField
        label="Repository"
        required
        autoFocus
        placeholder="HuggingFaceTB/SmolLM2-135M-Instruct"
        hint="On Hugging Face, as owner/name or a link. Add @revision, or :Q4_K_M for a GGUF file."
        error={errors.model_repo}
        value={draft.model_repo}
        onValue={(model_repo) => change({ model_repo })}
      />
      <Inspected inspection={inspection} errors={errors} />
      <div className="fields">
        <TextField
          label="Display name"
          placeholder="Its id"
          error={errors.model_name}
          value={draft.model_name}
          onValue={(model_name) => change({ model_name })}
        />
        <SelectField
          label="Quantization"
          error={errors.quantization}
          value={draft.quantization}
          onValue={(quantization) => change({ quantization })}
          options={including(draft.quantization, [
            ["", "By its size"],
            ["auto", "Fastest that stays faithful"],
            ...sizes,
          ])}
        />
        <TextField
          label="LoRA base"
          placeholder="The one that it names"
          error={errors.base_repo}
          value={draft.base_repo}
          onValue={(base_repo) => change({ base_repo })}
        />
        <TextField
          label="Hub token"
          type="password"
          placeholder="If it is private"
          error={errors.hf_token}
          value={token}
          onValue={onToken}
        />
      </div>
    </Card>
  );
}

export function SamplingSection({ draft, defaults, errors, change }: SectionProps): ReactNode {
  const usual: Record<string, unknown> = {
    ...defaults.generation_params,
    early_rejection_tokens: 0,
    ...(draft.reward_repo.trim() && { best_of: 4 }),
  };
  return (
    <Card title="Sampling" note="An empty field takes the default that it shows.">
      <div className="fields">
        {Object.keys({ ...PARAM_LABELS, ...usual, ...draft.params }).map((key) => (
          <TextField
            key={key}
            label={PARAM_LABELS[key] ?? key}
            placeholder={JSON.stringify(usual[key])}
            error={errors[`generation_params.${key}`]}
            value={draft.params[key] ?? ""}
            onValue={(text) => change({ params: { ...draft.params, [key]: text } })}
          />
        ))}
      </div>
    </Card>
  );
}

export function RewardSection({ draft, defaults, errors, inspection, change }: SectionProps): ReactNode {
  const reward = inspection.data?.reward;
  const presets = ["auto", ...Object.keys(defaults.formatters)].map((name) => [name, name] as const);
  const sizes = Object.entries(reward?.bytes ?? {}).map(([type, size]) => [type, `${type} (${bytes(size)})`] as const);
  return (
    <Card title="Reward model" note="Optional. It picks the best of several candidates for each reply.">
      <TextField
        label="Reward repository"
        placeholder="owner/name"
        hint={reward && `A ${reward.architecture} with ${compact(reward.parameters)} parameters.`}
        error={errors.reward_repo}
        value={draft.reward_repo}
        onValue={(reward_repo) => change({ reward_repo })}
      />
      {draft.reward_repo.trim() && (
        <div className="fields">
          <SelectField
            label="Its formatter"
            error={errors.reward_formatter}
            value={draft.reward_formatter}
            onValue={(reward_formatter) => change({ reward_formatter })}
            options={including(draft.reward_formatter, [["", "Default (pygmalion)"], ...presets])}
          />
          <SelectField
            label="Its quantization"
            error={errors.reward_quantization}
            value={draft.reward_quantization}
            onValue={(reward_quantization) => change({ reward_quantization })}
            options={including(draft.reward_quantization, [["", "As the model's"], ...sizes])}
          />
          <TextField
            label="Its LoRA base"
            placeholder="The one that it names"
            error={errors.reward_base_repo}
            value={draft.reward_base_repo}
            onValue={(reward_base_repo) => change({ reward_base_repo })}
          />
        </div>
      )}
    </Card>
  );
}
