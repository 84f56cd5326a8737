/** Watches one reply for strings that it must not hold, in any letter case. */
export class BannedStrings {
  private readonly banned: string[];
  private readonly keptBytes: number;
  private recent: Uint8Array = new Uint8Array();

  constructor(banned: readonly string[]) {
    this.banned = banned.map((text) => text.toLowerCase());
    this.keptBytes = 2 * Math.max(...banned.map((text) => Buffer.byteLength(text)));
  }

  wouldAppear(bytes: Uint8Array): boolean {
    const text = Buffer.concat([this.recent, bytes]).toString().toLowerCase();
    return this.banned.some((each) => text.includes(each));
  }

  append(bytes: Uint8Array): void {
    this.recent = Buffer.concat([this.recent, bytes]).subarray(-this.keptBytes);
  }
}
