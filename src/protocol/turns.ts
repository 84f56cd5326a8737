/** Most urgent first: a person who waits, a stress check, builds and prepared battles, work between turns, evaluations. */
export const PRIORITIES = ["request", "check", "background", "ahead", "evaluation"] as const;
export type Priority = (typeof PRIORITIES)[number];

export function outranks(a: Priority, b: Priority): boolean {
  return PRIORITIES.indexOf(a) < PRIORITIES.indexOf(b);
}

export function mostUrgent(priorities: readonly Priority[]): Priority | undefined {
  return PRIORITIES.find((priority) => priorities.includes(priority));
}

/** A process passes the turn to compute over its stdin and stdout. It keeps the turn, even idle, until it has a rival. */
export type TurnRequest =
  | { type: "turn_wanted"; priority: Priority }
  /** With a priority, it wants the turn again. */
  | { type: "turn_returned"; priority?: Priority };

/** `rival` is the most urgent process that waits. */
export type TurnOrder =
  /** A process that is `overdue` gets a whole slice, whoever its rival is. */
  { type: "turn_granted"; rival?: Priority; overdue: boolean } | { type: "turn_contested"; rival: Priority };

export function isTurnRequest(event: { type: string }): event is TurnRequest {
  return event.type === "turn_wanted" || event.type === "turn_returned";
}
