/** Most urgent first: a person who waits, a stress check, builds and prepared battles, work between turns, evaluations. */
export const PRIORITIES = ["request", "check", "background", "ahead", "evaluation"] as const;
export type Priority = (typeof PRIORITIES)[number];

export function outranks(a: Priority, b: Priority): boolean {
  return PRIORITIES.indexOf(a) < PRIORITIES.indexOf(b);
}

export function mostUrgent(priorities: readonly Priority[]): Priority | undefined {
  return PRIORITIES.find((priority) => priorities.includes(priority));
}

/** A process asks for the compute lock over its stdin and stdout. It keeps the lock, even idle, until it has a rival. */
export type LockRequest =
  | { type: "lock_wanted"; priority: Priority }
  /** With a priority, it wants the lock again. */
  | { type: "lock_released"; priority?: Priority };

/** `rival` is the most urgent process that waits. */
export type LockOrder =
  /** A process that is `overdue` gets a whole slice, whoever its rival is. */
  { type: "lock_granted"; rival?: Priority; overdue: boolean } | { type: "lock_contested"; rival: Priority };

export function isLockRequest(event: { type: string }): event is LockRequest {
  return event.type === "lock_wanted" || event.type === "lock_released";
}
