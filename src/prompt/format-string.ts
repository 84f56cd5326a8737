export type FormatPart = { literal: string } | { field: string };

/** Reads the subset of Python's `str.format` that formatters use: `{field}`, `{{` and `}}`. */
export function parseFormatString(template: string, fields: readonly string[]): FormatPart[] {
  return [...template.matchAll(/\{\{|\}\}|\{([^{}]*)\}|[{}]|[^{}]+/g)].map(([match, field]): FormatPart => {
    if (match === "{{" || match === "}}") return { literal: match.slice(1) };
    if (match === "{" || match === "}") {
      throw new SyntaxError(`has a single "${match}"; write "${match}${match}" for a brace`);
    }
    if (field === undefined) return { literal: match };
    if (fields.includes(field)) return { field };
    throw new SyntaxError(`uses ${match.slice(0, 40)}, but knows only ${fields.map((name) => `{${name}}`).join(", ")}`);
  });
}
