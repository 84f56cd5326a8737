// The API's bodies. Only types come from the server's code.
export type { Problem } from "../../src/errors/errors.js";
export type { TemplateName } from "../../src/prompt/formatter.js";
export type { Role } from "../../src/server/accounts/caller.js";
export type { InviteInfo } from "../../src/server/accounts/invites.js";
export type { KeyInfo } from "../../src/server/accounts/keys.js";
export type { BattleView } from "../../src/server/arena/battles/record.js";
export type { CharacterInfo } from "../../src/server/arena/characters/characters.js";
export type { Estimate } from "../../src/statistics/estimates.js";
export type { FactorFinding } from "../../src/server/arena/findings.js";
export type { Board, BoardRow } from "../../src/server/arena/leaderboard.js";
export type { Tally } from "../../src/server/arena/ratings/tally.js";
export type { Winner } from "../../src/server/db/arena-schema.js";
export type { Score } from "../../src/server/evaluation/evaluator.js";
export type { EvaluationInfo } from "../../src/server/evaluation/results.js";
export type { EvaluationSettings } from "../../src/server/evaluation/settings.js";
export type { ProbedCharacterInfo } from "../../src/server/evaluation/routes.js";
export type { TrainingInfo } from "../../src/server/training/trainings.js";
export type { ModelInfo } from "../../src/server/dialects/chaiverse/model-info.js";
export type { NewInvite } from "../../src/server/accounts/routes.js";
export type { Defaults, InspectionInfo, SourceInfo } from "../../src/server/sources/submissions/routes.js";
export type { PreviewInfo } from "../../src/server/dialects/chaiverse/preview.js";
export type { EndpointInfo } from "../../src/server/arena/endpoint-routes.js";
export type { SystemInfo } from "../../src/server/system-routes.js";
export type { TruncationInfo } from "../../src/prompt/truncation.js";
export type { ReplyDetails } from "../../src/server/dialects/reply-details.js";

export interface List<Item> {
  data: Item[];
}
