import { PaddockError } from "../../errors/errors.js";
import { outranks, type Priority } from "../../protocol/compute-lock.js";
import type { Engine } from "./engine.js";
import type { Work, WorkListener } from "./work.js";

/** Past this, the machine has too little idle time to get to them, and the oldest are dropped. */
const MAX_CONVERSATIONS = 32;

interface Plan {
  turn: string;
  /** The likely starts of the next prompt, likeliest first. Finding them is work too, so it waits for idle time. */
  prompts: number[][] | (() => number[][]);
}

/** Fills the prefix cache with what conversations will ask next, whenever the engine has nothing else to do. */
export class Lookahead {
  private readonly plans = new Map<string, Plan>();
  private current?: { plan: Plan; cancel: () => void };

  constructor(
    private readonly engine: Engine,
    /** True when something is about to arrive that the batch in flight must make way for. */
    private readonly isInterrupted: () => boolean,
  ) {}

  get priority(): Priority | undefined {
    return this.plans.size > 0 && this.hasLeisure ? "ahead" : this.engine.priority;
  }

  /** The engine has nothing as urgent as this. */
  private get hasLeisure(): boolean {
    const { priority } = this.engine;
    return !priority || outranks("ahead", priority);
  }

  /** `turn` names the request that was just answered. */
  expect(turn: string, prompts: () => number[][]): void {
    this.drop(turn);
    this.plans.set(turn, { turn, prompts });
    const [oldest] = this.plans.keys();
    if (this.plans.size > MAX_CONVERSATIONS) this.drop(oldest as string);
  }

  /** As `Engine.add`. What was being prepared is swapped out, and goes on from there later. */
  add(work: Work, listener: WorkListener, priority: Priority): () => void {
    if (outranks(priority, "ahead")) this.pause();
    if (work.turnIds?.previous) this.drop(work.turnIds.previous);
    return this.engine.add(work, listener, priority);
  }

  step(briefly: boolean): void {
    const [next] = this.plans.values();
    if (this.hasLeisure && next) return this.start(next);
    this.engine.step(briefly, this.current && this.isInterrupted);
  }

  private start(plan: Plan): void {
    const prompts = (plan.prompts = promptsOf(plan));
    const [prompt] = prompts;
    if (!prompt) return this.drop(plan.turn);
    const end = (): void => {
      this.current = undefined;
      prompts.shift();
      // Every conversation's likeliest prompt comes before any one's second.
      this.plans.delete(plan.turn);
      if (prompts.length > 0) this.plans.set(plan.turn, plan);
    };
    const work: Work = {
      prompt,
      branches: [],
      branchOutput: "logits",
      promptLogitsFrom: prompt.length - 1,
      acceptPromptLogits: () => undefined,
      turnIds: { turn: plan.turn },
    };
    this.current = { plan, cancel: this.engine.add(work, { done: end, failed: end }, "ahead") };
  }

  private pause(): void {
    this.current?.cancel();
    this.current = undefined;
  }

  private drop(turn: string): void {
    if (this.current?.plan.turn === turn) this.pause();
    this.plans.delete(turn);
  }
}

function promptsOf({ prompts }: Plan): number[][] {
  try {
    return typeof prompts === "function" ? prompts() : prompts;
  } catch (error) {
    // The next turn will be refused, and that request will say why.
    if (error instanceof PaddockError) return [];
    throw error;
  }
}
