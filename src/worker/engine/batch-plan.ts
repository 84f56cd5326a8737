import type { BatchRow, ContextLimits, OutputKind } from "../llama/context.js";
import type { BranchSlot, RequestState } from "./scheduler.js";

/** A row of a request's prompt, or of one of its slots. */
export interface PlannedRow extends BatchRow {
  request: RequestState;
  slot?: BranchSlot;
}

export interface Batch {
  rows: PlannedRow[];
  output: OutputKind;
}

const pendingTokens = (slot: BranchSlot): number => slot.branch.tokens.length - slot.computedTokens;

function slotRow(request: RequestState, slot: BranchSlot, index: number): PlannedRow {
  const { tokens } = slot.branch;
  const position = request.work.prompt.length + index;
  const wantsOutput = index === tokens.length - 1;
  return { request, slot, sequence: slot.sequence, position, token: tokens[index] as number, wantsOutput };
}

/** The rows of a request that can be computed now, other than the one last token of a slot. */
function* prefillRows(request: RequestState): Generator<PlannedRow> {
  const { prompt, branchOutput } = request.work;
  const { checkpointAt = 0 } = request;
  const end = request.computedTokens < checkpointAt ? checkpointAt : prompt.length;
  for (let position = request.computedTokens; position < end; position++) {
    const wantsOutput = position >= request.promptLogitsFrom;
    yield { request, sequence: request.sequence, position, token: prompt[position] as number, wantsOutput };
  }
  if (!request.prefilled) return;
  for (const slot of request.slots.filter((slot) => pendingTokens(slot) > 1)) {
    const slotEnd = slot.branch.tokens.length - (branchOutput === "hidden" ? 1 : 0);
    for (let index = slot.computedTokens; index < slotEnd; index++) yield slotRow(request, slot, index);
  }
}

/**
 * Chooses the next batch, and changes nothing: running replies first, then prompts, oldest first.
 * Beside running replies, or `briefly`, prompts get one chunk, so that no stream pauses for longer.
 */
export function planBatch(running: readonly RequestState[], limits: ContextLimits, briefly: boolean): Batch {
  const ready = running.filter((request) => request.prefilled);
  const lastTokens = (requests: RequestState[]): PlannedRow[] =>
    requests
      .flatMap((request) =>
        request.slots
          .filter((slot) => pendingTokens(slot) === 1)
          .map((slot) => slotRow(request, slot, slot.computedTokens)),
      )
      .slice(0, Math.min(limits.batchTokens, limits.batchOutputs));

  // Asking for hidden states computes the vocabulary head for every row, so last tokens get a batch of their own.
  const scorable = lastTokens(
    ready.filter(
      (request) => request.work.branchOutput === "hidden" && request.slots.every((slot) => pendingTokens(slot) === 1),
    ),
  );
  if (scorable.length > 0) return { rows: scorable, output: "hidden" };

  const rows = lastTokens(ready.filter((request) => request.work.branchOutput === "logits"));
  const maxRows = Math.min(
    limits.batchTokens,
    rows.length > 0 || briefly ? rows.length + limits.chunkTokens : Infinity,
  );
  let outputs = rows.length;
  for (const request of running) {
    for (const row of prefillRows(request)) {
      if (rows.length >= maxRows || (row.wantsOutput && ++outputs > limits.batchOutputs)) {
        return { rows, output: "logits" };
      }
      rows.push(row);
    }
  }
  return { rows, output: "logits" };
}
