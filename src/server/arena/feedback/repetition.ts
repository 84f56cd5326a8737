const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;

function wordsOf(message: string): Set<string> {
  return new Set(message.toLowerCase().replace(ASCII_PUNCTUATION, "").match(/\S+/g) ?? ["..."]);
}

/** The Jaccard similarity of two messages' sets of words. */
export function similarity(first: string, second: string): number {
  const [a, b] = [wordsOf(first), wordsOf(second)];
  const shared = [...a].filter((word) => b.has(word)).length;
  return shared / (a.size + b.size - shared);
}
