import type { TruncationInfo } from "./truncation.js";

const PARTS = {
  memory: "the end of the persona",
  lore: "some of the lore",
  prompt: "the start of the example dialogue",
  message: "the start of the last message",
};

/** A truncation in a user's words. The console uses it too. */
export function leftOut({ dropped_messages: dropped, shortened }: NonNullable<TruncationInfo>): string {
  const messages = dropped > 0 ? [`${dropped} old message${dropped === 1 ? "" : "s"}`] : [];
  return new Intl.ListFormat("en").format([...messages, ...shortened.map((part) => PARTS[part])]);
}
