// Who is served next, and who gives way. Accounts come first, and then the calls within an account.
import { outranks, PRIORITIES } from "../../protocol/compute-lock.js";
import type { Debts } from "./debts.js";
import type { RequestState } from "./request-state.js";

/** A request with more branches than a large best-of-N has is bulk work. */
const MAX_USUAL_BRANCHES = 16;

export interface Room {
  sequences: number;
  cells: number;
}

/** An account's running requests, in the order in which their prompts are computed. */
export interface AccountWork {
  debt: number;
  requests: RequestState[];
}

const NO_ROOM: Room = { sequences: 0, cells: 0 };

const plus = (a: Room, b: Room, sign = 1): Room => ({
  sequences: a.sequences + sign * b.sequences,
  cells: a.cells + sign * b.cells,
});

const roomOf = ({ work, slots }: RequestState): Room => ({
  sequences: 1 + slots.length,
  cells: slots.reduce((sum, slot) => sum + slot.reservedCells, work.prompt.length),
});

/** An eviction takes a request's last slot, and the request with its only one. */
const freedBy = (victim: RequestState): Room =>
  victim.slots.length > 1 ? { sequences: 1, cells: victim.slots.at(-1)?.reservedCells ?? 0 } : roomOf(victim);

const isBulk = ({ work }: RequestState): boolean => work.branches.length > MAX_USUAL_BRANCHES;
const rankOf = ({ priority }: RequestState): number => PRIORITIES.indexOf(priority);

/** By the first key in which two differ. */
function sortedBy<Item>(items: Iterable<Item>, keysOf: (item: Item) => (number | boolean)[]): Item[] {
  return Array.from(items, (item) => ({ item, keys: keysOf(item).map(Number) }))
    .sort((a, b) => a.keys.reduce((order, key, index) => order || key - (b.keys[index] as number), 0))
    .map(({ item }) => item);
}

/** What each account and each call holds of the pool at one moment. It changes nothing. */
export class Shares {
  private readonly accounts = new Map<string, { room: Room; requests: RequestState[] }>();
  private readonly calls = new Map<string, { first: RequestState; slots: number }>();

  constructor(
    running: readonly RequestState[],
    private readonly pool: Room,
    private readonly debts: Debts,
  ) {
    for (const request of running.toSorted((a, b) => a.arrival - b.arrival)) {
      const { account, call } = request.work.scope;
      const { room, requests } = this.accounts.get(account) ?? { room: NO_ROOM, requests: [] };
      requests.push(request);
      this.accounts.set(account, { room: plus(room, roomOf(request)), requests });
      const { first, slots } = this.calls.get(call) ?? { first: request, slots: 0 };
      this.calls.set(call, { first, slots: slots + request.slots.length });
    }
  }

  /**
   * Of those that want a slot: the most urgent, and of those the lightest account's. Within an account the oldest is
   * next, but every call gets going before any call gets extra slots.
   */
  next(wanting: readonly RequestState[]): RequestState | undefined {
    return sortedBy(wanting, (request) => {
      const { account } = request;
      const share = this.isIdle(account) ? 0 : this.shareOf(account);
      const extra = this.wantsExtra(request) ? 1 + this.callSlots(request) : 0;
      return [rankOf(request), share, this.debts.of(account), extra, request.arrival];
    })[0];
  }

  /** Who must give up a slot so that `request` can have the room that it needs. Undefined when it must wait. */
  victimFor(request: RequestState, need: Room): RequestState | undefined {
    const wanted = this.shareOf(request.account, need);
    return this.victims().find((victim) => {
      if (victim === request || outranks(victim.priority, request.priority)) return false;
      if (victim.account === request.account) return this.holdsExtra(victim) && !this.wantsExtra(request);
      // The two do not change places, so the room is never taken back.
      if (this.shareOf(victim.account, plus(NO_ROOM, freedBy(victim), -1)) >= wanted) return true;
      // Accounts that do not fit together alternate, in slices that are long beside what an eviction wastes.
      const isFarLighter = !victim.wasEvicted && 2 * wanted <= this.shareOf(victim.account);
      return this.isIdle(request.account) && (victim.sliceSteps <= 0 || isFarLighter);
    });
  }

  /** Who gives up a slot when a reply must grow. An account that has just got its only slot back is the last. */
  victimOfGrowth(): RequestState {
    const isSpared = ({ account, wasEvicted, sliceSteps }: RequestState): boolean =>
      wasEvicted && sliceSteps > 0 && (this.accounts.get(account)?.room.sequences ?? 0) <= 2;
    const victims = this.victims();
    return victims.find((victim) => !isSpared(victim)) ?? (victims[0] as RequestState);
  }

  /** Whether another account holds at least twice what the request's would, or has a backlog while it runs nothing. */
  isLight({ account }: RequestState, need: Room, waiting: readonly RequestState[]): boolean {
    if (this.isIdle(account) && waiting.some((other) => !this.isIdle(other.account))) return true;
    const wanted = this.shareOf(account, need);
    return [...this.accounts.keys()].some((other) => 2 * wanted <= this.shareOf(other));
  }

  /** Whether this would be further work for an account that has half of the pool. A request of its own is never split for that. */
  isPastHalf(request: RequestState, need: Room): boolean {
    const { account } = request;
    if (this.isIdle(account) || this.shareOf(account, need) <= 1 / 2) return false;
    const passesBulk = this.accounts.get(account)?.requests.some((other) => this.holdsExtra(other));
    return this.wantsExtra(request) || (!request.isRunning && !passesBulk);
  }

  /** Least served first. With `bulkLast`, bulk work and a call's further prompts follow the account's other requests. */
  byDebt(bulkLast: boolean): AccountWork[] {
    const isLast = (request: RequestState): boolean => bulkLast && (isBulk(request) || this.isFurther(request));
    return [...this.accounts]
      .map(([account, { requests }]) => ({
        debt: this.debts.of(account),
        requests: sortedBy(requests, (request) => [isLast(request)]),
      }))
      .sort((a, b) => a.debt - b.debt);
  }

  /** The request that each account can best spare a slot of. The least urgent comes first, and then the heaviest account's. */
  private victims(): RequestState[] {
    const extra = (request: RequestState): number => (this.holdsExtra(request) ? 1 + this.callSlots(request) : 0);
    const offered = [...this.accounts.values()].map(
      ({ requests }) => sortedBy(requests, (request) => [extra(request), request.arrival]).at(-1) as RequestState,
    );
    return sortedBy(offered, (victim) => [rankOf(victim), this.shareOf(victim.account), victim.arrival]).reverse();
  }

  /** Of sequences or of cells, whichever is the larger. */
  private shareOf(account: string, change: Room = NO_ROOM): number {
    const { sequences, cells } = plus(this.accounts.get(account)?.room ?? NO_ROOM, change);
    return Math.max(sequences / this.pool.sequences, cells / this.pool.cells);
  }

  private isIdle(account: string): boolean {
    return !this.accounts.get(account)?.requests.some(({ hasRows }) => hasRows);
  }

  private callSlots({ work }: RequestState): number {
    return this.calls.get(work.scope.call)?.slots ?? 0;
  }

  /** Another prompt of its call is running. */
  private isFurther(request: RequestState): boolean {
    return (this.calls.get(request.work.scope.call)?.first ?? request) !== request;
  }

  private wantsExtra(request: RequestState): boolean {
    return this.isFurther(request) || (isBulk(request) && request.slots.length > 0);
  }

  private holdsExtra(request: RequestState): boolean {
    return this.isFurther(request) || (isBulk(request) && request.slots.length > 1);
  }
}
