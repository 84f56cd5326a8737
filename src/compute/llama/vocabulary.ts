import { PADDOCK_KEYS } from "../../common/checkpoint/gguf-types.js";
import type { SpecialTokens } from "../../common/prompt/chat-template.js";
import type { Prompt } from "../../common/prompt/conversation.js";
import { llama, type Pointer } from "./api.js";
import type { Model } from "./model.js";

const NO_BYTES = new Uint8Array();

function patternOf(spellings: Iterable<string>): RegExp {
  const longestFirst = [...spellings].sort((a, b) => b.length - a.length);
  const escaped = longestFirst.map((spelling) => spelling.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  return new RegExp(escaped.join("|") || "(?!)", "g");
}

/** A model's tokenizer. It only reads the model, so any thread may have one. */
export class Vocabulary {
  readonly size: number;
  /** The token that the tokenizer puts before a text, if any. */
  readonly leadingToken: number | undefined;
  readonly trailingToken: number | undefined;
  readonly endTokens = new Set<number>();
  readonly specialIds = new Map<string, number>();
  readonly special: SpecialTokens;
  /** No text has more characters for each of its tokens. */
  readonly maxTokenChars: number;
  private readonly pointer: Pointer;
  private readonly nfc: boolean;
  private scratch = Buffer.alloc(256);

  constructor(model: Model) {
    const pointer = (this.pointer = llama.modelVocab(model.pointer));
    this.size = llama.vocabSize(pointer);
    this.nfc = model.metadata(PADDOCK_KEYS.normalization) === "NFC";
    for (const token of JSON.parse(model.metadata(PADDOCK_KEYS.endTokens) ?? "[]") as number[]) {
      this.endTokens.add(token);
    }
    let longest = 1;
    for (let token = 0; token < this.size; token++) {
      longest = Math.max(longest, this.writePiece(token));
      if (llama.vocabIsEnd(pointer, token)) this.endTokens.add(token);
      if (llama.vocabIsControl(pointer, token)) this.specialIds.set(this.text([token]), token);
    }
    this.maxTokenChars = longest;
    const [bos, eos] = [llama.vocabBos(pointer), llama.vocabEos(pointer)];
    this.leadingToken = llama.vocabAddsBos(pointer) ? bos : undefined;
    this.trailingToken = llama.vocabAddsEos(pointer) ? eos : undefined;
    this.special = { bos: this.text([bos]), eos: this.text([eos]), pattern: patternOf(this.specialIds.keys()) };
  }

  /** Special tokens are found here rather than by libllama, which cannot tell a template's text from a user's. */
  encode(prompt: Prompt): number[] {
    const tokens: number[] = [];
    let plain = "";
    for (const { text, inserted } of prompt) {
      let from = 0;
      for (const match of inserted ? [] : text.matchAll(this.special.pattern)) {
        this.encodePlain(plain + text.slice(from, match.index), tokens);
        tokens.push(this.specialIds.get(match[0]) as number);
        plain = "";
        from = match.index + match[0].length;
      }
      plain += text.slice(from);
    }
    this.encodePlain(plain, tokens);
    return tokens;
  }

  /** A token's bytes; for a special token, its spelling. */
  bytes(token: number): Uint8Array {
    const length = this.writePiece(token);
    return Uint8Array.prototype.slice.call(this.scratch, 0, length);
  }

  /** What a token adds to a reply: nothing, when it is special. */
  visibleBytes(token: number): Uint8Array {
    const bytes = this.bytes(token);
    return llama.vocabIsControl(this.pointer, token) ? NO_BYTES : bytes;
  }

  text(tokens: readonly number[]): string {
    return Buffer.concat(tokens.map((token) => this.bytes(token))).toString();
  }

  private writePiece(token: number): number {
    // libllama aborts on an id that it does not have.
    if (!(token >= 0 && token < this.size)) throw new RangeError(`There is no token ${token}`);
    const length = llama.tokenToPiece(this.pointer, token, this.scratch, this.scratch.length, 0, true);
    if (length >= 0) return length;
    this.scratch = Buffer.alloc(-length);
    return this.writePiece(token);
  }

  private encodePlain(text: string, tokens: number[]): void {
    if (text === "") return;
    const bytes = Buffer.from(this.nfc ? text.normalize("NFC") : text);
    const buffer = new Int32Array(bytes.length + 1);
    const count = llama.tokenize(this.pointer, bytes, bytes.length, buffer, buffer.length, false, false);
    for (const token of buffer.subarray(0, count)) tokens.push(token);
  }
}
