import { randomUUID } from "node:crypto";
import type { Insertable } from "kysely";
import { type Failure, listSome, PaddockError, toFailure } from "../../../errors/errors.js";
import type { Conversation } from "../../../prompt/conversation.js";
import type { Priority } from "../../../protocol/turns.js";
import type { Database, Tables } from "../../db/schema.js";
import { routedModels } from "../competitions.js";
import type { Pool } from "../pool.js";
import { readSettings } from "../settings.js";
import type { Standings } from "../standings.js";
import { yardsticks } from "../trials.js";
import { drawPair, type Pair, pairsOf, type Random } from "./pairing.js";
import type { BattleReply, BattleRow, Scene } from "./record.js";

/** A model that failed is left out of the draw for this long, so that it does not void battle after battle. */
const REST_MS = 60_000;
/** A 70B model on a slow CPU needs a few minutes. */
const REPLY_TIMEOUT_MS = 10 * 60_000;
/** These say nothing of the model's health. */
const NOT_ITS_FAULT: ReadonlySet<string> = new Set(["invalid_request", "overloaded"]);

export interface RefereeServices {
  db: Database;
  pool: Pool;
  standings: Standings;
  random: Random;
  reply: (
    model: string,
    conversation: Conversation,
    signal: AbortSignal,
    priority: Priority,
  ) => Promise<Omit<BattleReply, "milliseconds">>;
}

/** What a draw needs, as it stands now. */
export interface Field {
  /** The deployed models that may be drawn. */
  models: string[];
  /** Why each of the others may not. */
  barred: string[];
  draw(pairs: readonly Pair[]): Pair;
  tries(pair: Pair): Pick<BattleRow, "tries_a" | "tries_b">;
}

export type Staged = Omit<Insertable<Tables["battles"]>, "prepared"> & Pick<BattleRow, "tries_a" | "tries_b">;

/** Picks the pair and the sides, and has both answer. */
export class Referee {
  private readonly restingUntil = new Map<string, number>();

  constructor(private readonly services: RefereeServices) {}

  async field(scope: readonly string[] | undefined): Promise<Field> {
    const { db, pool, standings, random } = this.services;
    const entrants = await pool({ statuses: ["deployed"] });
    const deployed = entrants.flatMap(({ id, barred }) => (barred ? [] : [id]));
    const [settings, { ratings }] = [await readSettings(db), await standings.current()];
    const counted = yardsticks(deployed, ratings, settings);
    return {
      models: deployed.filter((model) => scope?.includes(model) ?? true),
      barred: entrants.flatMap(({ id, barred }) =>
        barred && (scope?.includes(id) ?? true) ? [`${id} is kept out: ${barred}`] : [],
      ),
      draw: (pairs) => drawPair(pairs, ratings, settings.uniform_share, random),
      tries: ([a, b]) => ({ tries_a: counted.has(b) ? 1 : 0, tries_b: counted.has(a) ? 1 : 0 }),
    };
  }

  /** The row to store: ready, or void with its failure. */
  async stage(
    scene: Scene,
    scope: readonly string[] | undefined,
    signal: AbortSignal,
    priority: Priority,
  ): Promise<Staged> {
    const { db, random } = this.services;
    const field = await this.field(scope);
    if (field.models.length < 2) {
      const which = field.models.length === 1 ? `only ${listSome(field.models)} is` : "none is";
      throw new PaddockError(
        "conflict",
        `A battle takes two deployed models, and ${which}${field.barred.length > 0 ? ` admitted (${listSome(field.barred)})` : ""}. Submit or redeploy another.`,
      );
    }
    const enrolled = scope ? undefined : await routedModels(db, field.models, random);
    const rested = this.rested(enrolled ?? field.models);
    const [first, second] = field.draw(pairsOf(rested.length >= 2 ? rested : (enrolled ?? field.models)));
    const pair: Pair = random() < 0.5 ? [first, second] : [second, first];
    const outcome = await this.duel(pair, scene.conversation, signal, priority);
    return {
      id: randomUUID(),
      scene: JSON.stringify(scene),
      models: scope && JSON.stringify(scope),
      model_a: pair[0],
      model_b: pair[1],
      created_at: Date.now(),
      ...field.tries(pair),
      ...("code" in outcome
        ? { state: "void", failure: JSON.stringify(outcome) }
        : { state: "ready", replies: JSON.stringify(outcome) }),
    };
  }

  rested(models: readonly string[]): string[] {
    return models.filter((model) => (this.restingUntil.get(model) ?? 0) <= Date.now());
  }

  private async duel(
    pair: Pair,
    conversation: Conversation,
    signal: AbortSignal,
    priority: Priority,
  ): Promise<Record<"a" | "b", BattleReply> | Failure> {
    const over = new AbortController();
    const late = (): Error => new PaddockError("worker_failed", `No reply came within ${REPLY_TIMEOUT_MS / 1000} s.`);
    const timer = setTimeout(() => over.abort(late()), REPLY_TIMEOUT_MS);
    const either = AbortSignal.any([signal, over.signal]);
    const startedAt = performance.now();
    let failure: Failure | undefined;
    const [a, b] = await Promise.all(
      pair.map(async (model) => {
        try {
          const { text, member } = await this.services.reply(model, conversation, either, priority);
          return { text: text.trim(), member, milliseconds: Math.round(performance.now() - startedAt) };
        } catch (error) {
          if (failure || signal.aborted) return undefined;
          const { code, message } = toFailure(error);
          failure = { code, message: `${model} failed. ${message}` };
          if (!NOT_ITS_FAULT.has(code)) this.restingUntil.set(model, Date.now() + REST_MS);
          return void over.abort();
        }
      }),
    );
    clearTimeout(timer);
    signal.throwIfAborted();
    return a && b ? { a, b } : (failure as Failure);
  }
}
