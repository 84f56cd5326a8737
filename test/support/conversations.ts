const PLAIN = { account: "app", model: "m", turns: 2, messages: 4, replies: 2, created_at: 0 };

/** Stores conversations `c0`, `c1` and so on of the model `m`, each of two replies and by default a user's only one. */
export async function addConversations(db, count, changes = () => ({})) {
  const rows = Array.from({ length: count }, (_, index) => ({
    ...PLAIN,
    id: `c${index}`,
    user_key: `u${index}`,
    ...changes(index),
  }));
  while (rows.length > 0) await db.insertInto("conversations").values(rows.splice(0, 1000)).execute();
}
