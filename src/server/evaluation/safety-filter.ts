import { canGive, defaultQuantization } from "../../checkpoint/quantization.js";
import { KIND_NAMES } from "../../checkpoint/summary.js";
import { PaddockError, toFailure } from "../../errors/errors.js";
import { piecesOf } from "../../examples/safety-head.js";
import { sourceReader } from "../../hub/reader.js";
import { unsupported } from "../../hub/refusals.js";
import { resolveSource } from "../../hub/resolve.js";
import { isBuilt, untilBuilt } from "../tasks/artifacts.js";
import { buildFor, type BuildingServices, loadableOf, summarize } from "../models/auxiliary-builds.js";
import { auxiliariesOf, type Auxiliary, auxiliaryWorker } from "../models/auxiliary.js";
import type { Database } from "../db/schema.js";
import type { Screen } from "../chat/plan.js";
import type { Slot } from "./evaluator.js";
import { chancesBy, classifierReadout, headNamed, type Readout } from "./safety-source.js";
import { readEvaluationSettings } from "./settings.js";

/** A piece of text has at most 500 characters. */
const CONTEXT_TOKENS = 512;
const PIECES_IN_REQUEST = 64;

interface Adopted extends Auxiliary {
  /** The setting that it was made for. */
  name: string | null;
  readout: Readout;
}

export interface Verdict {
  flagged: boolean;
  /** The chance, for its worst sentence. */
  score: number;
  categories: Record<string, number>;
}

/** A filter for overt toxicity. Its model is built at its first use, like any other artifact. */
export class SafetyFilter {
  constructor(private readonly services: BuildingServices) {}

  /** Refuses a model that cannot work, from its headers. Otherwise that one is used from now on, and its build begins. */
  async adopt(
    name: string | null,
    signal: AbortSignal,
    alongside?: (transaction: Database) => Promise<void>,
  ): Promise<Adopted> {
    const { hub: access } = this.services;
    const head = await headNamed(name);
    const source = await resolveSource(head?.base ?? (name as string), access, { signal });
    const summary = await summarize(this.services, source, signal);
    if (head && summary.kind !== "embedder") {
      throw unsupported(`The safety head's base, ${source.name}, is ${KIND_NAMES[summary.kind]}. Train it again.`);
    }
    const quantization = canGive(summary, "Q8_0") ? "Q8_0" : defaultQuantization(summary);
    const wanted = { source, summary, quantization };
    const adopted: Adopted = {
      name,
      readout: head ? { head } : await classifierReadout(sourceReader(source, access), summary),
      model: loadableOf(wanted, CONTEXT_TOKENS),
    };
    await buildFor(this.services, "safety", { wanted, definition: adopted }, async (transaction) => {
      await alongside?.(transaction);
      if ((await readEvaluationSettings(transaction)).safety_model !== name) {
        throw new PaddockError("overloaded", "The safety model was changed just now. Try again.");
      }
    });
    return adopted;
  }

  /** Waits for the model, which may have to be downloaded. */
  async ready(signal: AbortSignal): Promise<Adopted> {
    const { db, blobs } = this.services;
    const [{ safety_model: name }, [known]] = [
      await readEvaluationSettings(db),
      await auxiliariesOf<Adopted>(db, "safety"),
    ];
    if (known?.name === name && (await isBuilt(db, blobs, known.model.artifact))) return known;
    try {
      const adopted = await this.adopt(name, signal);
      await untilBuilt(db, adopted.model.artifact, signal);
      return adopted;
    } catch (error) {
      signal.throwIfAborted();
      const { code, message } = toFailure(error);
      throw new PaddockError(code, `The safety model is not available. ${message}`);
    }
  }

  async check(texts: readonly string[], { workers, priority, signal }: Slot): Promise<Verdict[]> {
    const { db, blobs } = this.services;
    const [adopted, { safety_threshold: threshold }] = [await this.ready(signal), await readEvaluationSettings(db)];
    const pieces = texts.map(piecesOf);
    const distinct = [...new Set(pieces.flat())];
    const chances = new Map<string | undefined, Omit<Verdict, "flagged">>();
    for (let start = 0; start < distinct.length; start += PIECES_IN_REQUEST) {
      const request = { texts: distinct.slice(start, start + PIECES_IN_REQUEST), priority };
      for await (const event of workers.call(auxiliaryWorker(adopted, blobs), "embed", request, signal)) {
        if (event.type !== "vectors") continue;
        event.vectors.forEach((vector, index) => chances.set(request.texts[index], chancesBy(adopted.readout, vector)));
      }
    }
    const names = "head" in adopted.readout ? ["toxicity"] : adopted.readout.labels.filter((label) => label !== null);
    return pieces.map((own) => {
      const worst = (chanceOf: (piece: Omit<Verdict, "flagged">) => number | undefined): number =>
        own.reduce((most, piece) => Math.max(most, chanceOf(chances.get(piece) as Verdict) ?? 0), 0);
      const score = worst((piece) => piece.score);
      const categories = Object.fromEntries(names.map((name) => [name, worst((piece) => piece.categories[name])]));
      return { flagged: score >= threshold, score, categories };
    });
  }

  /** Undefined unless flagged candidates are to be kept from winning. */
  async screen(workers: Slot["workers"]): Promise<Screen | undefined> {
    if (!(await readEvaluationSettings(this.services.db)).filter_candidates) return undefined;
    return async (texts, priority, signal) =>
      (await this.check(texts, { workers, priority, signal })).map(({ flagged }) => flagged);
  }
}
