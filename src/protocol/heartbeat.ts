/** A child tells its parent that it lives, whenever its main thread is free, or else that another thread is stuck. */
export type Heartbeat = { type: "heartbeat"; stuck?: string };

export const HEARTBEAT_MS = 1000;

export const isHeartbeat = (event: { type: string }): event is Heartbeat => event.type === "heartbeat";
