import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { PaddockError } from "../../common/errors.js";

/** A voice's memory grows with the square of a sentence, and it was trained on shorter ones. */
const MAX_SENTENCE_CHARS = 400;
const CLAUSE_END = /([,;:.!?]|[，；：。！？])(?:["'”’)\]]*\s+|["'”’)\]]*$|(?<=[，；：。！？]))/u;
const SENTENCE_PIECE = new RegExp(
  String.raw`.{1,${MAX_SENTENCE_CHARS}}$|.{1,${MAX_SENTENCE_CHARS}}[,;:]\s|.{1,${MAX_SENTENCE_CHARS}}\s|.{${MAX_SENTENCE_CHARS}}`,
  "gsu",
);

export function sentencesIn(text: string): string[] {
  return [...new Intl.Segmenter("en", { granularity: "sentence" }).segment(text)]
    .flatMap(({ segment }) => segment.match(SENTENCE_PIECE) ?? [])
    .map((sentence) => sentence.trim())
    .filter(Boolean);
}

async function ipaOf(espeak: string, voice: string, clause: string): Promise<string> {
  const run = promisify(execFile)(espeak, ["-q", "--ipa", "-b", "1", "-v", voice, "--stdin"], { windowsHide: true });
  // Between double brackets, and after a control character, espeak-ng would take the text for commands.
  run.child.stdin?.on("error", () => undefined).end(`${clause.replace(/[[\]\p{Cc}]/gu, " ")}\n`);
  const { stdout } = await run.catch(({ stderr }: { stderr: string }) => {
    throw new PaddockError(
      "unsupported_model",
      `espeak-ng cannot speak ${voice} (${stderr.trim()}). Install a newer espeak-ng.`,
    );
  });
  // It marks a foreign word's language, as in "(en)".
  return stdout
    .replace(/\([a-z-]+\)/g, "")
    .replace(/\s+/g, " ")
    .trim();
}

/** espeak-ng drops the punctuation that a voice pauses at, so each clause is sent alone, and its mark put back. */
export async function phonemesOf(espeak: string, voice: string, sentence: string): Promise<string> {
  const [parts, clauses] = [sentence.split(CLAUSE_END), [] as string[]];
  for (let index = 0; index < parts.length; index += 2) {
    const ipa = parts[index]?.trim() && (await ipaOf(espeak, voice, parts[index] as string));
    if (ipa) clauses.push(ipa + (parts[index + 1] ?? "").normalize("NFKC").replace("。", "."));
  }
  return clauses.join(" ");
}
