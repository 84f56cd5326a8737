/** A value that is costly to make. Past `freshMs` it is still given while a new one is made, and past `usableMs` it is not. */
export class Recent<T> {
  private made?: { value: T; at: number };
  private making?: Promise<T>;

  constructor(
    private readonly make: () => Promise<T>,
    private readonly ages: (value: T) => { freshMs: number; usableMs: number },
  ) {}

  async get(): Promise<T> {
    const { made } = this;
    const age = performance.now() - (made?.at ?? 0);
    const { freshMs = 0, usableMs = 0 } = made ? this.ages(made.value) : {};
    if (made && age < freshMs) return made.value;
    // One that is under way may have begun before the caller's own change.
    if (made && usableMs === 0) return this.remake();
    this.making ??= this.remake().finally(() => (this.making = undefined));
    if (!made || age >= usableMs) return this.making;
    // Whoever has to wait for one hears of the failure.
    this.making.catch(() => undefined);
    return made.value;
  }

  private async remake(): Promise<T> {
    const value = await this.make();
    this.made = { value, at: performance.now() };
    return value;
  }
}
