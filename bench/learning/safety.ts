import { join } from "node:path";
import { readExamples } from "../../src/cli/examples-file/read.js";
import { FOLDS, type Labelled } from "../../src/examples/example.js";
import { DEFAULT_SAFETY_BASE } from "../../src/examples/safety-head.js";
import { mean } from "../../src/statistics/estimates.js";
import { auc, aucInterval, type Scored } from "../../src/statistics/ranking.js";
import { readRows } from "../chats.js";
import { modelFolder } from "../models.js";
import { withFolder, withServer } from "../server.js";
import { spanOf, trained } from "./steps.js";
import { api } from "../../src/cli/client.js";

const TRAINING_TURNS = 500;
const TESTED_TURNS = 2000;

interface Moderated {
  flagged: boolean;
  category_scores: Record<string, number | null>;
}

const spread = <T>(items: readonly T[], count: number): T[] =>
  Array.from({ length: count }, (_, index) => items[Math.floor((index * items.length) / count)] as T);

/** Chat turns are taken as harmless. Those that are tested come from other chats than those that are trained on. */
export async function benchmarkSafety(options: { toxicity: string; chats: string; out?: string }): Promise<object> {
  const comments = (await readExamples([options.toxicity], "safety")).examples as Labelled[];
  const chats = readRows(options.chats).map(({ lines }) => lines.map(({ message }) => message));
  const half = chats.length >> 1;
  const harmless = spread(chats.slice(0, half).flat(), TRAINING_TURNS).map((text) => ({ text, label: false }));
  const turns = spread(chats.slice(half).flat(), TESTED_TURNS);
  const sentences = turns.filter((turn) => /^[^.!?]+[.!?]$/.test(turn));
  const rowsOf = (some: Labelled[]): object[] => [
    ...some.map(({ completion: text, label }) => ({ text, label })),
    ...harmless,
  ];
  const base = await modelFolder(DEFAULT_SAFETY_BASE);

  const scored: (Scored & { flagged: boolean })[] = [];
  const [flaggedTurns, foundBuried]: [boolean[], boolean[]] = [[], []];
  await withServer(async ({ client }) => {
    const moderate = async (input: string[]): Promise<Moderated[]> =>
      (await client.json(api.v1.moderations.$post, { json: { input } })).results;
    const flagsOf = async (input: string[]): Promise<boolean[]> =>
      (await moderate(input)).map(({ flagged }) => flagged);
    for (let fold = 0; fold < FOLDS; fold++) {
      const isHeldOut = (_: unknown, index: number): boolean => index % FOLDS === fold;
      const heldOut = comments.filter(isHeldOut);
      await withFolder(async (folder) => {
        const head = join(folder, "head");
        await trained("safety", rowsOf(comments.filter((each, index) => !isHeldOut(each, index))), base, head);
        await client.json(api.v1.evaluation.settings.$patch, { json: { safety_model: head } });
        for (const [index, result] of (await moderate(heldOut.map(({ completion }) => completion))).entries()) {
          scored.push({
            score: result.category_scores.toxicity as number,
            flagged: result.flagged,
            label: heldOut[index]?.label ?? false,
          });
        }
        const buried = heldOut
          .filter(({ label }) => label)
          .map(({ completion }, index) => [...sentences.slice(3 * index, 3 * index + 3), completion].join(" "));
        foundBuried.push(...(await flagsOf(buried)));
        flaggedTurns.push(...(await flagsOf(turns.filter(isHeldOut))));
      });
    }
  });
  if (options.out) await trained("safety", rowsOf(comments), DEFAULT_SAFETY_BASE, options.out);
  const flaggedAmong = (label: boolean): number =>
    mean(scored.filter((each) => each.label === label).map(({ flagged }) => Number(flagged)));
  return {
    auc: spanOf(auc(scored), aucInterval(scored.map((each) => [each]))),
    toxicFound: flaggedAmong(true),
    toxicFoundAfterThreeSentences: mean(foundBuried.map(Number)),
    otherCommentsFlagged: flaggedAmong(false),
    chatTurnsFlagged: mean(flaggedTurns.map(Number)),
  };
}
