import type { ReactNode } from "react";
import { SelectField, TextField } from "../../components/field.js";
import { Card } from "../../components/page.js";
import { escaped, TEMPLATE_NAMES } from "./draft.js";
import { including, type SectionProps } from "./sections.js";

const labelOf = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export function FormatterSection({ draft, defaults, errors, inspection, change }: SectionProps): ReactNode {
  const { formatters } = defaults;
  const usual = inspection.data && (inspection.data.model.has_chat_template ? "auto" : "pygmalion");
  const chosen = draft.formatter || (usual ?? "auto");
  const preset = formatters[chosen] ?? formatters.pygmalion;
  const templates = {
    ...Object.fromEntries(TEMPLATE_NAMES.map((name) => [name, escaped(preset?.[name] ?? "")])),
    ...(chosen === "custom" && draft.templates),
  };
  const options = including(draft.formatter, [
    [
      "",
      draft.parent
        ? "As its parent's"
        : usual
          ? `Default (${usual === "auto" ? "its own chat template" : usual})`
          : "Default",
    ],
    ["auto", "Its own chat template"],
    ...Object.keys(formatters).map((name) => [name, name] as const),
    ["custom", "Custom"],
  ]);
  return (
    <Card title="Formatter" note="It turns a chat into the model's prompt. Use the one that the model was trained on.">
      <SelectField
        label="Preset"
        error={errors.formatter}
        value={draft.formatter}
        onValue={(formatter) => change({ formatter, templates: formatter === "custom" ? templates : {} })}
        options={options}
      />
      {chosen !== "auto" && (
        <>
          {Object.entries(templates).map(([name, template]) => (
            <TextField
              key={name}
              className="code"
              label={labelOf(name)}
              error={errors[`formatter.${name}`]}
              value={template ?? ""}
              onValue={(text) => change({ formatter: "custom", templates: { ...templates, [name]: text } })}
            />
          ))}
          <p className="muted small">
            Write <code>\n</code> for a new line. <code>{"{bot_name}"}</code> and <code>{"{user_name}"}</code> work in
            every template.
          </p>
        </>
      )}
    </Card>
  );
}
