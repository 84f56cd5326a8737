import { invalid, type PaddockError } from "../../errors/errors.js";
import type { Expression, Grammar } from "./grammar.js";
import { type CharacterSet, MAX_CODE_POINT, overlaps } from "./ranges.js";

/** Ways to go on from one place. An enum of every country has a few hundred; left recursion has no end of them. */
const MAX_ALTERNATIVES = 20_000;
/** Past this many states and frames, which take about 30 MB, what was worked out is forgotten. */
const MAX_REMEMBERED = 50_000;

/** An expression with `done` of its characters, items or repetitions behind it, and what follows it. */
interface Frame {
  id: number;
  expression: Expression;
  done: number;
  /** Undefined at the grammar's end. */
  then?: Frame;
}

/** The start of a character of several bytes: the bits so far, the bytes to come, and the least that is not overlong. */
interface Unfinished {
  bits: number;
  bytesLeft: number;
  least: number;
}

/** All that matters about the text so far. Texts that can go on in the same ways share one. */
export interface MatchState {
  /** The text may end here. */
  readonly isComplete: boolean;
  /** Each is about to read a character. None means that the text must end. */
  readonly frames: readonly Frame[];
  readonly unfinished?: Unfinished;
  /** By byte; null where it is not allowed. */
  readonly next: Map<number, MatchState | null>;
}

function reads({ expression, done }: Frame, first: number, last: number): boolean {
  if (typeof expression !== "string") return overlaps(expression as CharacterSet, first, last);
  const code = expression.codePointAt(done) as number;
  return first <= code && code <= last;
}

function extended(unfinished: Unfinished | undefined, byte: number): Unfinished | undefined {
  if (unfinished) {
    const { bits, bytesLeft, least } = unfinished;
    return byte >> 6 === 2 ? { bits: (bits << 6) | (byte & 63), bytesLeft: bytesLeft - 1, least } : undefined;
  }
  if (byte < 0x80) return { bits: byte, bytesLeft: 0, least: 0 };
  if (byte < 0xc0 || byte >= 0xf8) return undefined;
  const bytesLeft = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
  return { bits: byte & (63 >> bytesLeft), bytesLeft, least: [0, 0x80, 0x800, 0x10000][bytesLeft] as number };
}

/**
 * Follows UTF-8 text through a grammar, as an automaton that is built as far as it is walked. libllama has a matcher of
 * its own, but a bad grammar can make that abort or spin, in a worker that everyone shares.
 */
export class Matcher {
  readonly start: MatchState;
  /** Frames that were visited, as a measure of time. */
  work = 0;
  private readonly expressionIds = new Map<Expression, number>();
  private readonly frames = new Map<string, Frame>();
  private readonly states = new Map<string, MatchState>();
  private frameCount = 0;

  constructor(private readonly grammar: Grammar) {
    this.start = this.stateFrom([this.frame(grammar.root, 0, undefined)]);
  }

  /** Null when the grammar does not allow the byte. */
  step(state: MatchState, byte: number): MatchState | null {
    let next = state.next.get(byte);
    if (next === undefined) state.next.set(byte, (next = this.read(state, byte)));
    return next;
  }

  walk(state: MatchState, bytes: Iterable<number>): MatchState | null {
    let reached: MatchState | null = state;
    for (const byte of bytes) reached &&= this.step(reached, byte);
    return reached;
  }

  private read(state: MatchState, byte: number): MatchState | null {
    const unfinished = extended(state.unfinished, byte);
    if (!unfinished) return null;
    const { bits, bytesLeft, least } = unfinished;
    const first = Math.max(least, bits << (6 * bytesLeft));
    let last = Math.min(MAX_CODE_POINT, ((bits + 1) << (6 * bytesLeft)) - 1);
    // Surrogates are not characters.
    if (last >= 0xd800 && last <= 0xdfff) last = 0xd7ff;
    this.work += state.frames.length;
    const frames = first > last ? [] : state.frames.filter((frame) => reads(frame, first, last));
    if (frames.length === 0) return null;
    if (bytesLeft > 0) return { isComplete: false, frames, unfinished, next: new Map() };
    const width = first > 0xffff ? 2 : 1;
    return this.stateFrom(
      frames.map(({ expression, done, then }) =>
        typeof expression === "string" ? this.frame(expression, done + width, then) : then,
      ),
    );
  }

  /** Opens every frame until it is about to read a character, or has reached the end. */
  private stateFrom(starts: (Frame | undefined)[]): MatchState {
    const [seen, frames] = [new Set(starts), [] as Frame[]];
    for (const frame of seen) {
      if (!frame) continue;
      const inner = this.open(frame);
      if (!inner) frames.push(frame);
      for (const each of inner ?? []) seen.add(each);
      if (seen.size > MAX_ALTERNATIVES) throw this.tooAmbiguous(seen);
    }
    this.work += seen.size;
    const isComplete = seen.has(undefined);
    const key = `${isComplete}${frames.map(({ id }) => id).join()}`;
    if (this.states.size + this.frames.size > MAX_REMEMBERED) this.forget();
    if (!this.states.has(key)) this.states.set(key, { isComplete, frames, next: new Map() });
    return this.states.get(key) as MatchState;
  }

  /** Undefined for a frame that reads. A last item gets no frame to return to, so right recursion does not grow. */
  private open({ expression, done, then }: Frame): (Frame | undefined)[] | undefined {
    if (typeof expression === "string") return done < expression.length ? undefined : [then];
    if (Array.isArray(expression)) {
      const rest = done + 1 < expression.length ? this.frame(expression, done + 1, then) : then;
      return [this.frame(expression[done] ?? "", 0, rest)];
    }
    if ("ranges" in expression) return undefined;
    if ("any" in expression) return expression.any.map((option) => this.frame(option, 0, then));
    if ("rule" in expression) return [this.frame(this.grammar.rules[expression.rule] as Expression, 0, then)];
    const { repeat, min, max } = expression;
    if (done === max) return [then];
    const again = this.frame(repeat, 0, this.frame(expression, Math.min(done + 1, max ?? min), then));
    return done < min ? [again] : [again, then];
  }

  private frame(expression: Expression, done: number, then: Frame | undefined): Frame {
    if (!this.expressionIds.has(expression)) this.expressionIds.set(expression, this.expressionIds.size);
    const key = `${this.expressionIds.get(expression)},${done},${then?.id}`;
    if (!this.frames.has(key)) this.frames.set(key, { id: this.frameCount++, expression, done, then });
    return this.frames.get(key) as Frame;
  }

  /** States that are held stay right, and are only worked out again. */
  private forget(): void {
    for (const state of [this.start, ...this.states.values()]) state?.next.clear();
    this.states.clear();
    this.frames.clear();
  }

  private tooAmbiguous(seen: Set<Frame | undefined>): PaddockError {
    const last = [...seen].findLast((frame) => typeof frame?.expression === "object" && "rule" in frame.expression);
    const where = last ? `, in ${(last.expression as { rule: string }).rule.slice(0, 60)}` : "";
    return invalid(
      `The grammar or schema can go on in more than ${MAX_ALTERNATIVES} ways at one place${where}. Rewrite any rule that begins with itself, or simplify it.`,
    );
  }
}
