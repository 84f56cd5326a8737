// The job program: runs one inspection, preview or build, and reports on stdout.
import { planConversion } from "../../common/checkpoint/plan.js";
import { toFailure } from "../../common/errors.js";
import { sourceReader } from "../../common/hub/source.js";
import type { JobEvent, Jobs, JobStart } from "../../common/protocol/job.js";
import { receiveSpec, tellParent } from "../parent.js";

type Result = Jobs[keyof Jobs]["result"];

async function run({ kind, spec }: JobStart): Promise<Result> {
  if (kind === "inspect") return (await planConversion(sourceReader(spec.source, spec.access))).summary;
  // Imported here because they load libllama, which an inspection does not need.
  if (kind === "preview") return (await import("./preview.js")).preview(spec);
  const { build } = await import("./build.js");
  return build(spec, tellParent);
}

try {
  const { spec } = await receiveSpec<JobStart>();
  tellParent<JobEvent<Result>>({ type: "result", result: await run(spec) });
} catch (error) {
  tellParent<JobEvent<Result>>({ type: "failed", failure: toFailure(error) });
}
