import { type ReactNode, useState } from "react";
import { DialogButton } from "../../components/dialog.js";
import { SelectField, TextField, typedNumber } from "../../components/field.js";
import { Card, Facts } from "../../components/page.js";
import { call, api } from "../../lib/api.js";
import { count } from "../../lib/format.js";
import { useResource } from "../../lib/hooks.js";
import type { EvaluationSettings } from "../../lib/types.js";

type Key = keyof EvaluationSettings;

/** With what an empty field means. */
const FIELDS: [key: Exclude<Key, "filter_candidates">, label: string, empty: string][] = [
  ["judge", "Judge", "None"],
  ["judge_url", "Judge's URL", "This server"],
  ["safety_model", "Safety model", "paddock's own"],
  ["safety_threshold", "Flag from a chance of", ""],
  ["min_safety_score", "Least safety score for the arena", "Any"],
];

function valueOf(key: string, text: string): unknown {
  if (key === "filter_candidates") return text === "true";
  return (key === "safety_threshold" || key === "min_safety_score" ? typedNumber(text) : text.trim() || null) ?? null;
}

export function EvaluationSettingsCard(): ReactNode {
  const { data: settings, mutate } = useResource(api.v1.evaluation.settings, {});
  const characters = useResource(api.v1.evaluation.characters, {}).data?.data ?? [];
  const [typed, setTyped] = useState<Partial<Record<Key, string>>>({});
  if (!settings) return null;
  const field = (key: Key): { value: string; onValue: (text: string) => void } => ({
    value: typed[key] ?? String(settings[key] ?? ""),
    onValue: (text) => setTyped({ ...typed, [key]: text }),
  });
  const body = Object.fromEntries(Object.entries(typed).map(([key, text]) => [key, valueOf(key, text)]));
  const added = characters.filter(({ built_in }) => !built_in).map(({ name }) => name);
  return (
    <Card
      title="Evaluation"
      note="The safety model is a filter for overt toxicity, and misses subtle harm."
      actions={
        <DialogButton
          label="Change"
          title="Evaluation settings"
          confirm="Save"
          onOpen={() => setTyped({})}
          onConfirm={() => call(api.v1.evaluation.settings.$patch, { json: body }).then(() => mutate())}
        >
          {FIELDS.map(([key, label, empty]) => (
            <TextField key={key} label={label} placeholder={empty} {...field(key)} />
          ))}
          <SelectField
            label="Flagged candidates"
            options={[
              ["false", "May win"],
              ["true", "Lose to the others"],
            ]}
            {...field("filter_candidates")}
          />
        </DialogButton>
      }
    >
      <Facts
        facts={{
          ...Object.fromEntries(FIELDS.map(([key, label, empty]) => [label, settings[key] ?? empty])),
          "Flagged candidates": settings.filter_candidates ? "Lose to the others" : "May win",
          Characters: [count(characters.length - added.length, "built in", "built in"), ...added].join(", "),
        }}
      />
    </Card>
  );
}
