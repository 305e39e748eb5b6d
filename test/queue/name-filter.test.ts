import { expect, test } from "vitest";
import { NameFilter } from "../../queue/name-filter.js";

const namesOf = (kind) => Array.from({ length: 1000 }, (_, n) => `${kind}-é${n}`);

test("a busy state's filter denies new names alone, and only while nobody else can write", async () => {
  const [old, uncommitted, duringScan, later, unknown] = ["a", "b", "c", "d", "e"].map(namesOf);
  const stored = [...old];
  const redis = {
    stream: {},
    zcard: async () => stored.length,
    async zscan(_key, cursor) {
      if (cursor === "0") for (const name of duringScan) filter.add(name);
      const next = Number(cursor) + 500;
      const page = stored.slice(Number(cursor), next).flatMap((name) => [name, "1"]);
      return [next < stored.length ? `${next}` : "0", page];
    },
  };
  const store: any = {
    mayAct: true,
    thresholds: { busyLookups: 1000 },
    read: (read) => read(redis),
    change: async () => (stored.push(...uncommitted), { status: "stored" }),
  };
  const filter = new NameFilter(store, "zset", "key");
  const denied = (names) => [...new Set(names).difference(new Set(filter.mayHave(names)))];
  for (const name of uncommitted) filter.add(name);

  expect(denied(unknown)).toEqual([]);
  await expect.poll(() => denied(unknown).length).toBeGreaterThan(990);
  for (const name of later) filter.add(name);
  expect(denied([...old, ...uncommitted, ...duringScan, ...later])).toEqual([]);
  store.mayAct = false;
  expect(denied(unknown)).toEqual([]);
});
