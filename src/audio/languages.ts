import { invalid } from "../errors/errors.js";

/** Whisper's own, in which Javanese is "jw". */
const CODES = (
  "af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy id is " +
  "it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si sk " +
  "sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo zh"
).split(" ");
const ALIASES: Record<string, string> = { jv: "jw", nb: "no" };

/** As OpenAI writes it, such as "english". */
export function languageName(code: string): string {
  const name = CODES.includes(code) && new Intl.DisplayNames("en", { type: "language" }).of(code);
  return (name || code).toLowerCase();
}

/** Takes a code, a locale or an English name. Undefined for "auto". */
export function languageCode(given: string): string | undefined {
  const text = given.trim().toLowerCase();
  if (text === "" || text === "auto") return undefined;
  const [short = ""] = text.split(/[-_]/);
  const code =
    CODES.find((each) => each === (ALIASES[short] ?? short)) ?? CODES.find((each) => languageName(each) === text);
  if (code) return code;
  throw invalid(
    `language is ${JSON.stringify(given.slice(0, 40))}, which Whisper does not know. Give a code such as en, or leave it out.`,
  );
}
