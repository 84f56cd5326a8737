export type EvaluationKind = "character" | "safety" | "latency" | "judge";

/** It stays "queued" for as long as it has a task. */
interface Queued<End> {
  id: string;
  state: "queued" | End;
  result: string | null;
  failure: string | null;
}

export interface EvaluationTables {
  /** `result`, `score` and `samples` are of the last run that ended well, and stay while another runs. */
  evaluations: Queued<"done" | "withheld" | "failed"> & {
    model: string;
    kind: EvaluationKind;
    /** Of the newest run. */
    version: string;
    /** The result's first score, for queries. */
    score: number | null;
    /** What the run's steps have given so far, so that a restart repeats none. */
    steps: string | null;
    samples: string | null;
  };
  evaluation_settings: { name: string; value: string };
  evaluation_characters: { name: string; value: string };
  trainings: Queued<"done" | "failed"> & {
    request: string;
    submission_id: string | null;
    created_at: number;
  };
}
