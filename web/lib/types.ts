// The API's bodies. Only types come from the server's code.
export type { Problem } from "../../src/common/errors.js";
export type { TemplateName } from "../../src/common/prompt/formatter.js";
export type { Role } from "../../src/control/accounts/caller.js";
export type { InviteInfo } from "../../src/control/accounts/invites.js";
export type { KeyInfo } from "../../src/control/accounts/keys.js";
export type { BattleView } from "../../src/control/arena/battles/record.js";
export type { CharacterInfo } from "../../src/control/arena/characters/characters.js";
export type { Estimate } from "../../src/common/statistics/estimates.js";
export type { FactorFinding } from "../../src/control/arena/findings.js";
export type { Board, BoardRow } from "../../src/control/arena/leaderboard.js";
export type { Tally } from "../../src/control/arena/ratings/tally.js";
export type { Winner } from "../../src/control/db/arena-schema.js";
export type { Score } from "../../src/control/evaluation/evaluator.js";
export type { EvaluationInfo } from "../../src/control/evaluation/results.js";
export type { EvaluationSettings } from "../../src/control/evaluation/settings.js";
export type { ProbedCharacterInfo } from "../../src/control/http/paddock/evaluations.js";
export type { TrainingInfo } from "../../src/control/training/trainings.js";
export type { ModelInfo } from "../../src/control/http/chaiverse/model-info.js";
export type { NewInvite } from "../../src/control/http/paddock/accounts.js";
export type { Defaults, InspectionInfo, PreviewInfo, SourceInfo } from "../../src/control/http/paddock/drafts.js";
export type { EndpointInfo } from "../../src/control/http/paddock/endpoints.js";
export type { SystemInfo } from "../../src/control/http/paddock/monitor.js";
export type { ReplyDetails, TruncationInfo } from "../../src/control/http/reply-details.js";

export interface List<Item> {
  data: Item[];
}
