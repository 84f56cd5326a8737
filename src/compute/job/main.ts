// The job program: runs one inspection, preview or build, and reports on stdout.
import { planConversion } from "../../common/checkpoint/plan.js";
import { toFailure } from "../../common/errors.js";
import { sourceReader } from "../../common/hub/source.js";
import type { JobEvent, Jobs, JobStart } from "../../common/protocol/job.js";
import type { TurnOrder } from "../../common/protocol/turns.js";
import { receiveSpec, tellParent } from "../parent.js";
import { type InTurn, Turn, TurnGate } from "../turn.js";

type Result = Jobs[keyof Jobs]["result"];

function takeTurns(orders: AsyncIterable<TurnOrder>): InTurn {
  const turn = new Turn(tellParent);
  const gate = new TurnGate(turn, "background");
  void (async () => {
    for await (const order of orders) {
      turn.obey(order);
      gate.wake();
    }
  })();
  return gate.run;
}

async function run({ kind, spec }: JobStart, inTurn: InTurn): Promise<Result> {
  if (kind === "inspect") return (await planConversion(sourceReader(spec.source, spec.access))).summary;
  // Imported here because they load libllama, which an inspection does not need.
  if (kind === "preview") return (await import("./preview.js")).preview(spec);
  const { build } = await import("./build.js");
  return build(spec, tellParent, inTurn);
}

try {
  const { spec, orders } = await receiveSpec<JobStart, TurnOrder>();
  tellParent<JobEvent<Result>>({ type: "result", result: await run(spec, takeTurns(orders)) });
} catch (error) {
  tellParent<JobEvent<Result>>({ type: "failed", failure: toFailure(error) });
}
