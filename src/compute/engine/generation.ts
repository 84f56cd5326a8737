import { randomUUID } from "node:crypto";
import type {
  FinishReason,
  GenerateRequest,
  GenerationEvent,
  TokenLogprob,
  TokenReport,
} from "../../common/protocol/worker.js";
import { type ReplyPiece, ReplyStream } from "../../common/reply/reply-stream.js";
import type { Vocabulary } from "../llama/vocabulary.js";
import { largest, logSumExp } from "./logits.js";
import { Sampler } from "./sampler.js";
import type { Branch, Work } from "./work.js";

export interface GenerationTask extends Omit<GenerateRequest, "input" | "inputBudget" | "priority"> {
  prompt: number[];
  maxOutputTokens: number;
  dropLeadingSpaces: boolean;
}

export type TokenTable = Pick<Vocabulary, "endTokens" | "specialIds" | "bytes" | "visibleBytes">;

interface Shared {
  task: GenerationTask;
  table: TokenTable;
  /** The end tokens, and special tokens that were given as stop words. */
  stopTokens: ReadonlySet<number | undefined>;
  emit: (event: GenerationEvent) => void;
}

function spell(table: TokenTable, token: number): Omit<TokenLogprob, "logprob"> {
  const bytes = table.bytes(token);
  return { token: Buffer.from(bytes).toString(), bytes: [...bytes] };
}

/** From the model's own distribution, before any penalty or temperature. */
function reportToken({ table, task }: Shared, token: number, logits: Float32Array): TokenReport & TokenLogprob {
  const normalizer = logSumExp(logits);
  const describe = (id: number): TokenLogprob => ({
    ...spell(table, id),
    logprob: (logits[id] as number) - normalizer,
  });
  return { ...describe(token), top: largest(logits, task.logprobs ?? 0).map(describe) };
}

class Candidate implements Branch {
  readonly tokens: number[] = [];
  readonly maxTokens: number;
  finished = false;
  private readonly text: ReplyStream<TokenReport>;
  private logprobSum = 0;

  constructor(
    private readonly shared: Shared,
    private readonly index: number,
    private readonly sampler: Sampler,
  ) {
    this.maxTokens = Math.min(shared.task.maxOutputTokens, shared.task.pauseAt ?? Infinity);
    this.text = new ReplyStream(shared.task);
  }

  accept(logits: Float32Array): void {
    if (this.maxTokens === 0) return this.finish("length");
    const token = this.sampler.sample(logits);
    const report = this.shared.task.logprobs === undefined ? undefined : reportToken(this.shared, token, logits);
    this.logprobSum += report?.logprob ?? 0;
    this.append(token, report);
  }

  /** Takes up the tokens that it drew in an earlier request, which are fewer than its limit and did not end it. */
  resume(tokens: readonly number[]): void {
    for (const token of tokens) {
      this.sampler.note(token);
      this.append(token);
    }
  }

  private append(token: number, report?: TokenReport): void {
    const { table, stopTokens } = this.shared;
    this.tokens.push(token);
    const isStop = stopTokens.has(token);
    const piece = isStop ? this.text.end() : this.text.push(table.visibleBytes(token), report);
    this.show(piece);
    if (isStop || piece.stopped) return this.finish("stop");
    if (this.tokens.length < this.maxTokens) return;
    this.show(this.text.end());
    this.finish("length");
  }

  private show({ text, notes }: ReplyPiece<TokenReport>): void {
    if (text !== "" || notes.length > 0) this.shared.emit({ type: "text", candidate: this.index, text, tokens: notes });
  }

  private finish(reason: FinishReason): void {
    this.finished = true;
    const tokenCount = this.tokens.length;
    const meanLogprob = this.shared.task.logprobs === undefined ? undefined : this.logprobSum / Math.max(1, tokenCount);
    const isPaused = reason === "length" && tokenCount < this.shared.task.maxOutputTokens;
    const tokenIds = isPaused ? this.tokens : undefined;
    this.shared.emit({ type: "finished", candidate: this.index, reason, tokenCount, meanLogprob, tokenIds });
  }
}

/** Samples candidates from one prompt. */
export function generation(task: GenerationTask, table: TokenTable, emit: Shared["emit"]): Work {
  const { prompt, sampling } = task;
  const stopTokens = new Set([...table.endTokens, ...task.stop.map((word) => table.specialIds.get(word))]);
  const shared: Shared = { task, table, stopTokens, emit };
  const seed = sampling.seed ?? randomUUID();
  const tokens = { prompt: new Set(prompt), banned: task.ignoreEos ? table.endTokens : new Set<number>() };
  const starts = task.resume ?? Array.from({ length: task.candidates }, (_, candidate) => ({ candidate, tokens: [] }));
  const branches = starts.map((start) => {
    const branch = new Candidate(shared, start.candidate, new Sampler(sampling, `${seed}/${start.candidate}`, tokens));
    branch.resume(start.tokens);
    return branch;
  });
  const promptReports: TokenReport[] = [{ ...spell(table, prompt[0] as number), logprob: null, top: [] }];

  return {
    prompt,
    branches,
    branchOutput: "logits",
    promptLogitsFrom: task.resume ? prompt.length : task.promptLogprobs ? 0 : prompt.length - 1,
    acceptPromptLogits(position, logits) {
      const next = prompt[position + 1];
      if (next !== undefined) {
        promptReports.push(reportToken(shared, next, logits));
        return;
      }
      if (task.promptLogprobs) emit({ type: "prompt_logprobs", tokens: promptReports });
      for (const branch of branches) branch.accept(logits);
    },
  };
}
