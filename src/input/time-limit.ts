import { createContext, Script } from "node:vm";
import { systemCode } from "../errors/errors.js";

const [call, scope] = [new Script("work()"), createContext({})];

/** Stops synchronous work that takes too long, even inside a regular expression. It starts a thread each time. */
export function inTime<T>(work: () => T, timeoutMs: number): T {
  scope.work = work;
  try {
    return call.runInContext(scope, { timeout: timeoutMs }) as T;
  } finally {
    scope.work = undefined;
  }
}

export const isTimeout = (error: unknown): boolean => systemCode(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT";
