import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import { PaddockError, rootCause } from "../src/errors/errors.js";

export interface Line {
  sender: string;
  message: string;
}

export interface Chat {
  persona: string;
  /** Long enough to overflow the window. It ends with the bot's turn. */
  history: Line[];
  /** What the user says next, one line a turn. */
  script: string[];
}

export const BOT_NAME = "Robin";
/** About 600 tokens, where the window holds 512. */
const HISTORY_CHARS = 2400;

interface Row {
  persona: string;
  lines: Line[];
}

function readRecords(path: string): string[][] {
  try {
    return parse(readFileSync(path), {
      bom: true,
      delimiter: [",", ";", "\t"],
      record_delimiter: ["\r\n", "\n", "\r"],
      relax_column_count: true,
      skip_empty_lines: true,
    });
  } catch (error) {
    throw new PaddockError(
      "invalid_request",
      `${path} cannot be read as CSV (${rootCause(error)}). Save it again as CSV.`,
    );
  }
}

/** Synthetic-Persona-Chat's columns: two personas, then turns that begin with "User 1:" or "User 2:". The bot is user 2. */
export function readRows(path: string): Row[] {
  const records = readRecords(path);
  const isPersona = (cell: string): boolean => /^\s*user[\s_-]*2[\s_-]*personas?\s*$/i.test(cell);
  const personaColumn = records.find((cells) => cells.some(isPersona))?.findIndex(isPersona) ?? 1;
  const rows = records.map((cells) => ({
    persona: (cells[personaColumn] ?? "").replace(/\s+/g, " ").trim(),
    lines: [...cells.join("\n").matchAll(/^\s*User ([12]): *(.*\S)/gim)].map(([, speaker, message = ""]) => ({
      sender: speaker === "2" ? BOT_NAME : "user",
      message,
    })),
  }));
  const usable = rows.filter(({ lines }) => new Set(lines.map((line) => line.sender)).size === 2);
  if (usable.length > 0) return usable;
  throw new PaddockError(
    "invalid_request",
    `${path} holds no chats. A column must hold lines that begin with "User 1:" and "User 2:".`,
  );
}

/** Each chat starts at a row of its own, and runs on through the following rows. */
export function readChats(path: string, count: number, turns: number): Chat[] {
  const rows = readRows(path);
  const stride = Math.max(1, Math.floor(rows.length / count));
  return Array.from({ length: count }, (_, index) => {
    const row = (offset: number): Row => rows[(index * stride + offset) % rows.length] as Row;
    // The number keeps chats from sharing a cached prefix when there are more of them than rows.
    const chat: Chat = { persona: `${index + 1}. ${row(0).persona}`, history: [], script: [] };
    for (let offset = 0, chars = 0; chat.script.length < turns; offset++) {
      for (const line of row(offset).lines) {
        if (chat.script.length === 0 && (chars < HISTORY_CHARS || line.sender === BOT_NAME)) {
          chat.history.push(line);
          chars += line.message.length;
        } else if (line.sender !== BOT_NAME && chat.script.length < turns) {
          chat.script.push(line.message);
        }
      }
    }
    return chat;
  });
}
