// A stand-in for a parser, with the fault that `?fault=` names, to prove that the fuzzer finds it.
import { PaddockError } from "../../src/errors/errors.js";
import { mutateBytes } from "./mutations.js";

const FAULTS = {
  throw: () => null.length,
  spin() {
    for (;;);
  },
  wait: () => new Promise(() => undefined),
  heap() {
    for (const lists = []; ;) lists.push(Array(1e5).fill(0.5));
  },
  buffers() {
    for (const buffers = []; buffers.length < 100;) buffers.push(Buffer.alloc(1e7, 1));
    FAULTS.spin();
  },
};
const fault = FAULTS[new URL(import.meta.url).searchParams.get("fault")];

export const samples = [{ kind: "text", bytes: Buffer.from("valid") }];
export const mutate = ({ bytes }, random, others) => mutateBytes(bytes, random, others);

export function run({ bytes }) {
  if (bytes.length < 5) throw new PaddockError("invalid_request", "It is short.");
  return bytes.includes(0xff) && fault();
}
