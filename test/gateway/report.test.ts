import { expect, test } from "vitest";
import { OwnReport, readReport } from "../../gateway/replicas/report.js";

const idle: any = {
  agent: {
    context: { troubles: { list: () => [] }, mode: { quiesced: false } },
    servers: { links: [] },
    inbox: { lag: 0 },
    speech: { outboxDepth: 0, heldCount: 0, draftCount: 0 },
    turns: { parkedCount: 0 },
  },
};

test("a large fleet's next report tells of an agent that came as another went", () => {
  const serving = new Map(Array.from({ length: 1000 }, (_, n) => [`a${n}`, idle]));
  const report = new OwnReport("http://127.0.0.1", 0, serving);
  for (const id of serving.keys()) report.askNext(id);
  report.text([]);
  serving.delete("a999");
  serving.set("new", idle);
  for (const id of ["a999", "new"]) report.askNext(id);
  const { agents } = readReport(report.text([]))!;
  expect([agents.has("a999"), agents.has("new"), agents.size]).toEqual([false, true, 1000]);
});
