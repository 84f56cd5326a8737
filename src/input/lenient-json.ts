import JSON5 from "json5";

/** JSON, or what editing by hand and Python make of it. JSON5 is far slower, so it is tried second. */
export function parseLenientJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // JSON5 writes a warning to the console for each of these.
    return JSON5.parse(text.replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029"));
  }
}
