/** Model-written. They hold no numbers, which can be spelt in several ways. */
export const SENTENCES = [
  "The lighthouse keeper climbed the stairs before the storm arrived.",
  "Please leave the parcel by the kitchen door if nobody answers.",
  "My sister plays the violin in a small orchestra every Thursday.",
  "We missed the last train, so we walked home along the river.",
  "Could you tell me where the nearest pharmacy is?",
  "The bread needs another hour in a warm place to rise.",
  "A family of ducks crossed the road while the traffic waited.",
  "He forgot his umbrella and came back completely soaked.",
  "The museum opens late on weekends during the summer.",
  "I would like a cup of tea with milk and no sugar.",
  "Their garden is full of tomatoes, beans and yellow flowers.",
  "The meeting was moved to the afternoon because of the snow.",
  "She repaired the old bicycle and gave it to her nephew.",
  "Turn left at the bridge, then follow the signs to the village.",
  "The children built a castle of sand and watched the tide take it.",
  "Nobody knew who had written the letter or why it was never sent.",
  "It is much easier to learn a language when you speak it every day.",
  "The doctor said that he should rest and drink plenty of water.",
  "After dinner we sat outside and counted the stars.",
  "Thank you for calling, and have a wonderful evening.",
];

const wordsOf = (text: string): string[] => text.toLowerCase().match(/[a-z']+/g) ?? [];

/** Substitutions, insertions and deletions, over the words that were meant. */
export function wordErrorRate(meant: string, heard: string): number {
  const [wanted, got] = [wordsOf(meant), wordsOf(heard)];
  let costs = Array.from({ length: got.length + 1 }, (_, index) => index);
  for (const [row, word] of wanted.entries()) {
    const next = [row + 1];
    for (const [column, other] of got.entries()) {
      const [kept, dropped, added] = [costs[column], costs[column + 1], next[column]] as [number, number, number];
      next.push(Math.min(kept + Number(word !== other), dropped + 1, added + 1));
    }
    costs = next;
  }
  return (costs.at(-1) as number) / wanted.length;
}
