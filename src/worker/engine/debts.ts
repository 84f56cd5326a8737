/** How far an account can get ahead of the others, and so the most of a newcomer's prompt that goes before their work. */
export const MAX_DEBT = 512;

/** The tokens that have lately been computed for each account. A debt runs down as other accounts are served. */
export class Debts {
  private readonly debts = new Map<string, number>();

  of(account: string): number {
    return this.debts.get(account) ?? 0;
  }

  /** Call once for each step. */
  charge(costs: readonly [account: string, tokens: number][]): void {
    let excess = 0;
    for (const [account, tokens] of costs) {
      this.debts.set(account, this.of(account) + tokens);
      excess = Math.max(excess, this.of(account) - MAX_DEBT);
    }
    for (const [account, debt] of this.debts) {
      if (debt > excess) this.debts.set(account, debt - excess);
      else this.debts.delete(account);
    }
  }
}
