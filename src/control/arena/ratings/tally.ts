/** From one side's point of view. "Both bad" is a tie. */
export interface Score {
  wins: number;
  ties: number;
  losses: number;
}

/** The votes between two models, scored for `a`. A pair may have several tallies. */
export interface Tally extends Score {
  a: string;
  b: string;
}

export const NO_SCORE: Readonly<Score> = { wins: 0, ties: 0, losses: 0 };

export const votesIn = ({ wins, ties, losses }: Score): number => wins + ties + losses;
export const reversed = ({ wins, ties, losses }: Score): Score => ({ wins: losses, ties, losses: wins });

export function added(first: Score, second: Score): Score {
  return { wins: first.wins + second.wins, ties: first.ties + second.ties, losses: first.losses + second.losses };
}

/** Each model's score against each of its opponents. */
export function headToHead(tallies: readonly Tally[]): Map<string, Map<string, Score>> {
  const records = new Map<string, Map<string, Score>>();
  const add = (model: string, opponent: string, score: Score): void => {
    const record = records.get(model) ?? new Map<string, Score>();
    records.set(model, record.set(opponent, added(record.get(opponent) ?? NO_SCORE, score)));
  };
  for (const tally of tallies) {
    add(tally.a, tally.b, tally);
    add(tally.b, tally.a, reversed(tally));
  }
  return records;
}
