import { inflateSync } from "node:zlib";
import { PaddockError } from "../../errors/errors.js";

const SIGNATURE = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
const MAX_INFLATED_BYTES = 16 << 20;

export const isPng = (bytes: Buffer): boolean => bytes.subarray(0, SIGNATURE.length).equals(SIGNATURE);

/** What follows a text chunk's keyword. Cards are written as tEXt, but image tools rewrite that as the other two. */
function textIn(type: string, rest: Buffer): Buffer {
  const inflate = (bytes: Buffer): Buffer => inflateSync(bytes, { maxOutputLength: MAX_INFLATED_BYTES });
  if (type === "tEXt") return rest;
  if (type === "zTXt") return inflate(rest.subarray(1));
  const text = rest.subarray(rest.indexOf(0, rest.indexOf(0, 2) + 1) + 1);
  return rest[0] === 1 ? inflate(text) : text;
}

/** The bytes of the card's JSON. The usual library for chunks allocates whatever length a damaged file claims. */
export function cardInPng(png: Buffer): Buffer {
  const chunks = new Map<string, { type: string; rest: Buffer }>();
  let type = "";
  for (let at = SIGNATURE.length; type !== "IEND" && at + 12 <= png.length;) {
    const end = at + 8 + png.readUInt32BE(at);
    if (end > png.length) break;
    type = png.toString("latin1", at + 4, at + 8);
    if (["tEXt", "zTXt", "iTXt"].includes(type)) {
      const keyword = /^(chara|ccv3)\0/i.exec(png.toString("latin1", at + 8, at + 14))?.[1]?.toLowerCase();
      if (keyword) chunks.set(keyword, { type, rest: png.subarray(at + 9 + keyword.length, end) });
    }
    at = end + 4;
  }
  const chunk = chunks.get("ccv3") ?? chunks.get("chara");
  if (!chunk) {
    throw new PaddockError(
      "invalid_request",
      type === "IEND"
        ? "This picture holds no character card. Chat apps and image editors strip it, so use the original file or its JSON."
        : "This PNG is cut short, and its card is missing. Download it again.",
    );
  }
  return Buffer.from(textIn(chunk.type, chunk.rest).toString("latin1"), "base64");
}
