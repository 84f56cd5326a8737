export const CALL_START = "<tool_call>";
export const CALL_END = "</tool_call>";
/** How a call begins where it has no tags. */
export const BARE_CALL_START = '{"name"';
export const THOUGHT_START = "<think>";
export const THOUGHT_END = "</think>";

/** They stay in a reply's text even where the model has them as special tokens, since the reply is read by them. */
export const MARKERS: ReadonlySet<string> = new Set([CALL_START, CALL_END, THOUGHT_START, THOUGHT_END]);
