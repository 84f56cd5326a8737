import fc from "fast-check";
import { expect, test } from "vitest";
import { openScratchDatabase } from "../db/open.js";
import { changeStatus, insertSubmission } from "../sources/submissions/record.js";
import { claimantsOf, rankClaimants } from "./claims.js";

const ACCOUNTS = ["admin", "ann", "bob", "app"];
const step = fc.oneof(
  fc.record({ kind: fc.constantFrom("submit", "compare"), owner: fc.constantFrom("admin", "ann", "bob") }),
  fc.record({ kind: fc.constant("teardown"), place: fc.nat(5) }),
);

test("in any history, a name moves only for its holder, an admin or the caller, and never for a comparison", async () => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 10 }), async (steps) => {
    const db = await openScratchDatabase();
    const deployed = [];
    async function answers() {
      const rows = await claimantsOf(db, "Acme/Model");
      return ACCOUNTS.map((caller) => rankClaimants(rows, caller, new Set(["admin"])).find(Boolean));
    }
    for (const [time, { kind, owner, place }] of steps.entries()) {
      const before = await answers();
      let id;
      if (kind === "teardown") {
        [id] = deployed.splice(place, 1);
        if (id) await changeStatus(db, id, "torndown", "a test");
      } else {
        const settings = { model_repo: "acme/model", for_comparison: kind === "compare" };
        deployed.push((id = await insertSubmission(db, { settings, hubToken: null, developer: owner })));
        await changeStatus(db, id, "deployed", "a test");
        // Steps are quicker than the clock.
        await db.updateTable("models").set({ created_at: time }).where("id", "=", id).execute();
        await db.updateTable("models").set({ claimed_at: time }).where("claimed_at", ">", time).execute();
      }
      for (const [index, after] of (await answers()).entries()) {
        const [caller, earlier] = [ACCOUNTS[index], before[index]];
        expect(after === undefined).toBe(deployed.length === 0);
        if (kind === "submit" && owner === caller) expect(after.id).toBe(id);
        if (!earlier || earlier.id === after?.id || earlier.claim === "none") continue;
        if (kind === "teardown") expect(earlier.id).toBe(id);
        else expect([kind, [caller, "admin", earlier.owner].includes(owner)]).toEqual(["submit", true]);
      }
    }
    await db.destroy();
  });
  await fc.assert(property, { numRuns: 40 });
});
