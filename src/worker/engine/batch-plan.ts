import type { BatchRow, ContextLimits, OutputKind } from "../llama/context.js";
import type { Job, Lane } from "./job.js";

/** A row of a job's prompt, or of one of its lanes. */
export interface PlannedRow extends BatchRow {
  job: Job;
  lane?: Lane;
}

export interface Batch {
  rows: PlannedRow[];
  output: OutputKind;
}

const pendingTokens = (lane: Lane): number => lane.branch.tokens.length - lane.computedTokens;

function laneRow(job: Job, lane: Lane, index: number): PlannedRow {
  const { tokens } = lane.branch;
  const position = job.work.prompt.length + index;
  return {
    job,
    lane,
    sequence: lane.sequence,
    position,
    token: tokens[index] as number,
    wantsOutput: index === tokens.length - 1,
  };
}

/** The rows of a job that can be computed now, other than the one last token of a lane. */
function* prefillRows(job: Job): Generator<PlannedRow> {
  const { prompt, branchOutput } = job.work;
  const { checkpointAt = 0 } = job;
  const end = job.computedTokens < checkpointAt ? checkpointAt : prompt.length;
  for (let position = job.computedTokens; position < end; position++) {
    yield {
      job,
      sequence: job.sequence,
      position,
      token: prompt[position] as number,
      wantsOutput: position >= job.promptLogitsFrom,
    };
  }
  if (!job.prefilled) return;
  for (const lane of job.lanes.filter((lane) => pendingTokens(lane) > 1)) {
    const laneEnd = lane.branch.tokens.length - (branchOutput === "hidden" ? 1 : 0);
    for (let index = lane.computedTokens; index < laneEnd; index++) yield laneRow(job, lane, index);
  }
}

/**
 * Chooses the next batch, and changes nothing: running replies first, then prompts, oldest first.
 * Beside running replies, or `briefly`, prompts get one chunk, so that no stream pauses for longer.
 */
export function planBatch(running: readonly Job[], limits: ContextLimits, briefly: boolean): Batch {
  const ready = running.filter((job) => job.prefilled);
  const lastTokens = (jobs: Job[]): PlannedRow[] =>
    jobs
      .flatMap((job) =>
        job.lanes.filter((lane) => pendingTokens(lane) === 1).map((lane) => laneRow(job, lane, lane.computedTokens)),
      )
      .slice(0, Math.min(limits.batchTokens, limits.batchOutputs));

  // Asking for hidden states computes the vocabulary head for every row, so last tokens get a batch of their own.
  const scorable = lastTokens(
    ready.filter((job) => job.work.branchOutput === "hidden" && job.lanes.every((lane) => pendingTokens(lane) === 1)),
  );
  if (scorable.length > 0) return { rows: scorable, output: "hidden" };

  const rows = lastTokens(ready.filter((job) => job.work.branchOutput === "logits"));
  const maxRows = Math.min(
    limits.batchTokens,
    rows.length > 0 || briefly ? rows.length + limits.chunkTokens : Infinity,
  );
  let outputs = rows.length;
  for (const job of running) {
    for (const row of prefillRows(job)) {
      if (rows.length >= maxRows || (row.wantsOutput && ++outputs > limits.batchOutputs)) {
        return { rows, output: "logits" };
      }
      rows.push(row);
    }
  }
  return { rows, output: "logits" };
}
