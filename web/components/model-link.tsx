import type { ReactNode } from "react";
import { submissionLink } from "../lib/route.js";

/** The ids of the folder's models, and of rows from before an upgrade, hold an @. No submission's does. */
export const isSubmissionId = (id: string): boolean => !id.includes("@");

/** Only a submission has a page. */
export function ModelLink({ id, children = id }: { id: string; children?: ReactNode }): ReactNode {
  return isSubmissionId(id) ? <a href={submissionLink(id)}>{children}</a> : <strong>{children}</strong>;
}
