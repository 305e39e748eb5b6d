import * as fc from "fast-check";
import { expect, test } from "vitest";
import { LoadedRecords } from "../../queue/lookups.js";

const IDS = ["a", "b", "c", "d"];
/** `read` has Redis run a fetch, and `reply` brings its answer, so commits can come between the two. */
const step = fc.tuple(fc.constantFrom("load", "read", "reply", "commit", "delete", "end"), fc.nat());

test("loaded records match the store, however loads, commits and ends of work overlap", async () => {
  const property = fc.asyncProperty(fc.array(step, { size: "medium" }), async (steps) => {
    const stored = new Map();
    const everWritten = new Set();
    const [asked, answered, works] = [[], [], []];
    const records = new LoadedRecords(
      { mayHave: (ids) => ids.filter((id) => everWritten.has(id)) },
      (ids) => new Promise((resolve) => asked.push({ ids, resolve })),
    );
    const takeOne = (list, n) => list.splice(n % list.length, 1)[0];
    for (const [what, n] of steps) {
      const id = IDS[n % IDS.length];
      if (what === "load") {
        const work = { id, lookups: new DisposableStack(), loaded: false };
        works.push(work);
        void records.load(work.lookups, [id]).then(() => (work.loaded = true));
      } else if (what === "read" && asked.length > 0) {
        const { ids, resolve } = takeOne(asked, n);
        const values = ids.map((each) => stored.get(each));
        answered.push(() => resolve(values));
      } else if (what === "reply") takeOne(answered, n)?.();
      else if (what === "end" && works[n % works.length]?.loaded) takeOne(works, n).lookups.dispose();
      else if (what === "commit" || what === "delete") {
        everWritten.add(id);
        stored.set(id, what === "commit" ? n : undefined);
        records.show(id, stored.get(id));
      }
      await new Promise(setImmediate);
      for (const work of works) if (work.loaded) expect(records.get(work.id)).toBe(stored.get(work.id));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a record is let go although there is always some work under way", async () => {
  const records = new LoadedRecords({ mayHave: (ids) => ids }, async (ids) => ids);
  let previous = new DisposableStack();
  for (const id of IDS) {
    const lookups = new DisposableStack();
    await records.load(lookups, [id]);
    previous.dispose();
    previous = lookups;
  }
  expect(records.get("d")).toBe("d");
  expect(() => records.get("a")).toThrow("without being loaded");
});
