import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { promisify } from "node:util";
import { unsupported } from "../../errors/errors.js";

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

/** One process for all, since starting one takes longer than a clause does. A random number marks where each ends. */
async function ipaOf(espeak: string, voice: string, clauses: readonly string[]): Promise<string[]> {
  const run = promisify(execFile)(espeak, ["-q", "--ipa", "-b", "1", "-v", voice], {
    windowsHide: true,
    maxBuffer: Infinity,
  });
  const marker = `${randomInt(1e5, 1e6)}\n`;
  // Between double brackets, and after a control character, espeak-ng would take the text for commands.
  const lines = clauses.map((clause) => `${clause.replace(/[[\]\p{Cc}]/gu, " ")}\n${marker}`);
  run.child.stdin?.on("error", () => undefined).end(marker + lines.join(""));
  const { stdout } = await run.catch(({ stderr }: { stderr: string }) => {
    throw unsupported(`espeak-ng cannot speak ${voice} (${stderr.trim()}). Install a newer espeak-ng.`);
  });
  const spoken = stdout.split(stdout.slice(0, stdout.indexOf("\n") + 1)).slice(1);
  // It marks a foreign word's language, as in "(en)".
  return spoken.map((ipa) =>
    ipa
      .replace(/\([a-z-]+\)/g, "")
      .replace(/\s+/g, " ")
      .trim(),
  );
}

/** Of each sentence. espeak-ng drops the punctuation that a voice pauses at, so that is put back after each clause. */
export async function phonemesOf(espeak: string, voice: string, sentences: readonly string[]): Promise<string[]> {
  const clauses = sentences.flatMap((text, sentence) =>
    text
      .split(CLAUSE_END)
      .flatMap((part, index, parts) =>
        index % 2 === 0 && part.trim() ? [{ sentence, part, mark: parts[index + 1] ?? "" }] : [],
      ),
  );
  const texts = clauses.map(({ part }) => part);
  const spoken = await ipaOf(espeak, voice, texts);
  const phonemes = sentences.map((): string[] => []);
  for (const [index, { sentence, mark }] of clauses.entries()) {
    if (spoken[index]) phonemes[sentence]?.push(spoken[index] + mark.normalize("NFKC").replace("。", "."));
  }
  return phonemes.map((each) => each.join(" "));
}
