import { corrupt, unsupported } from "../../errors/errors.js";
import type { Cursor } from "./cursor.js";

/** A tensor takes about 30, and the largest checkpoints hold a few thousand in a file. It bounds the stack and memo too. */
const MAX_OPCODES = 2e6;

/** A name that the pickle would have imported. Nothing is ever looked up or called. */
export class Global {
  constructor(readonly name: string) {}
}

/** What the inert tags of one kind of pickle mean. */
export interface PickleMeaning {
  allows(name: string): boolean;
  call(name: string, args: unknown[]): unknown;
  persistent(id: unknown): unknown;
}

class Machine {
  private stack: unknown[] = [];
  /** The stacks below each mark. */
  private readonly marked: unknown[][] = [];
  private readonly memo = new Map<number, unknown>();

  constructor(
    private readonly cursor: Cursor,
    private readonly file: string,
    private readonly meaning: PickleMeaning,
  ) {}

  run(): unknown {
    for (let count = 0; count < MAX_OPCODES; count++) {
      const opcode = String.fromCharCode(this.cursor.uint(1));
      if (opcode === ".") return this.pop();
      this.step(opcode);
    }
    throw this.damaged(`has more than ${MAX_OPCODES} instructions`);
  }

  /** The opcodes are spelt as in Python's pickletools. */
  private step(opcode: string): unknown {
    const { cursor, stack } = this;
    switch (opcode) {
      case "\x80": // PROTO
        return cursor.skip(1);
      case "\x95": // FRAME
        return cursor.skip(8);
      case "(": // MARK
        this.marked.push(stack);
        return (this.stack = []);
      case "N":
        return stack.push(null);
      case "\x88": // NEWTRUE
      case "\x89":
        return stack.push(opcode === "\x88");
      case "K": // BININT1
      case "M":
        return stack.push(cursor.uint(opcode === "K" ? 1 : 2));
      case "J": // BININT
        return stack.push(cursor.int(4));
      case "\x8a": // LONG1
        return stack.push(this.long(cursor.bytes(cursor.uint(1))));
      case "G": // BINFLOAT
        return stack.push(cursor.bytes(8).readDoubleBE());
      case "U": // SHORT_BINSTRING
      case "\x8c":
        return stack.push(cursor.bytes(cursor.uint(1)).toString());
      case "T": // BINSTRING
      case "X":
        return stack.push(cursor.bytes(cursor.uint(4)).toString());
      case "}": // EMPTY_DICT
        return stack.push(new Map());
      case "]": // EMPTY_LIST
      case ")":
        return stack.push([]);
      case "\x85": // TUPLE1
      case "\x86":
      case "\x87":
        return stack.push(this.popSome(opcode.charCodeAt(0) - 0x84));
      case "t": // TUPLE
        return this.push(this.popToMark());
      case "a": // APPEND
      case "e":
        return this.append(opcode === "a" ? this.popSome(1) : this.popToMark());
      case "s": // SETITEM
      case "u":
        return this.setItems(opcode === "s" ? this.popSome(2) : this.popToMark());
      case "q": // BINPUT
      case "r":
        return this.memo.set(cursor.uint(opcode === "q" ? 1 : 4), stack.at(-1));
      case "\x94": // MEMOIZE
        return this.memo.set(this.memo.size, stack.at(-1));
      case "h": // BINGET
      case "j":
        return stack.push(this.memo.get(cursor.uint(opcode === "h" ? 1 : 4)));
      case "c": // GLOBAL
        return stack.push(this.global(cursor.line(), cursor.line()));
      case "\x93": // STACK_GLOBAL
        return stack.push(this.global(...this.popSome(2)));
      case "R": // REDUCE
        return stack.push(this.call(...this.popSome(2)));
      case "Q": // BINPERSID
        return stack.push(this.meaning.persistent(this.pop()));
      case "b": // BUILD, which sets attributes such as a state dict's `_metadata`
        return this.pop();
      default:
        throw this.damaged(`has the instruction 0x${opcode.charCodeAt(0).toString(16)}, which no saved tensor needs`);
    }
  }

  private push(value: unknown): void {
    this.stack.push(value);
  }

  private pop(): unknown {
    return this.popSome(1)[0];
  }

  private popSome(count: number): unknown[] {
    if (this.stack.length < count) throw this.damaged("takes a value from an empty stack");
    return this.stack.splice(-count);
  }

  private popToMark(): unknown[] {
    const [values, below] = [this.stack, this.marked.pop()];
    if (!below) throw this.damaged("lacks a mark");
    this.stack = below;
    return values;
  }

  private append(values: unknown[]): void {
    const list = this.stack.at(-1);
    if (!Array.isArray(list)) throw this.damaged("appends to what is no list");
    for (const value of values) list.push(value);
  }

  private setItems(values: unknown[]): void {
    const dictionary = this.stack.at(-1);
    if (!(dictionary instanceof Map)) throw this.damaged("sets a key of what is no dictionary");
    for (let index = 0; index < values.length; index += 2) dictionary.set(values[index], values[index + 1]);
  }

  private long(bytes: Buffer): number {
    return Number(BigInt.asIntN(8 * bytes.length, BigInt(`0x0${Buffer.from(bytes).reverse().toString("hex")}`)));
  }

  private global(...parts: unknown[]): Global {
    const name = parts.map((part) => (typeof part === "string" ? part.slice(0, 100) : "?")).join(".");
    if (this.meaning.allows(name)) return new Global(name);
    throw unsupported(
      `${this.file} refers to ${JSON.stringify(name)}, and paddock never runs a pickle's code. Save the model's state dict alone, best as safetensors.`,
    );
  }

  private call(...[target, args]: unknown[]): unknown {
    if (!(target instanceof Global) || !Array.isArray(args)) throw this.damaged("calls what is no name");
    return this.meaning.call(target.name, args);
  }

  private damaged(problem: string): Error {
    return corrupt(`The pickle in ${this.file} ${problem}, at byte ${this.cursor.position}`);
  }
}

/** Reads one pickle as plain data: tuples and lists become arrays, and dictionaries maps. */
export function unpickle(cursor: Cursor, file: string, meaning: PickleMeaning): unknown {
  return new Machine(cursor, file, meaning).run();
}
