// Two arms behind an endpoint, whose users are stand-ins. Assignment and the comparison are the server's own.
import { compareArms, type SplitSample } from "../src/server/arena/feedback/comparison.js";
import { armsInOrder, toArms } from "../src/server/models/arms.js";

const USERS = 1000;
/** The challenger's share is raised halfway. */
const SHARES = [10, 50];

/** The users until the verdict, which is read after each, is decided. Infinity if it never is. `gain` is the challenger's. */
export function usersToDecide(random: () => number, gain: number): number {
  const [models, samples] = [["old", "new"], new Map<string, SplitSample>()];
  const [endpoint, phase] = [`app-${random()}`, random()];
  for (let user = 0; user < USERS; user++) {
    const split = Math.floor((SHARES.length * user) / USERS);
    const share = SHARES[split] as number;
    const arms = toArms(Object.entries({ old: 100 - share, new: share }));
    const model = armsInOrder(endpoint, arms, String(user))[0] as string;
    // The thumb rate drifts between 35% and 85%, and the retry rate against it.
    const mood = 0.6 + 0.25 * Math.sin(2 * Math.PI * (phase + user / USERS));
    const values = {
      thumbs_up_ratio: Number(random() < mood + (model === "new" ? gain : 0)),
      retry_rate: Number(random() < (1 - mood) / 2),
    };
    for (const measure of ["thumbs_up_ratio", "retry_rate"] as const) {
      const [key, value] = [`${measure} ${split} ${model}`, values[measure]];
      const { count = 0, sum = 0 } = samples.get(key) ?? {};
      samples.set(key, { measure, split, model, count: count + 1, sum: sum + value, squares: sum + value });
    }
    const { verdict } = compareArms([...samples.values()], { models, splits: [0, 1], since: 0, until: null });
    if (verdict.state === "decided" || verdict.disputed) return user + 1;
  }
  return Infinity;
}
