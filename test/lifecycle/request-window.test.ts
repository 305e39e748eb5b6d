import { expect, test } from "vitest";
import { RequestWindow } from "../../lifecycle/request-window.js";

test("a serial server whose first answers are slow still gets a short line", () => {
  const window = new RequestWindow();
  const line: { leftMs: number; inFlight: number }[] = [];
  let nowMs = 0;
  for (let answers = 0; answers < 200; answers++) {
    while (line.length < window.width) line.push({ leftMs: nowMs, inFlight: line.length + 1 });
    nowMs += [150, 60][answers] ?? 20;
    const { leftMs, inFlight } = line.shift()!;
    window.answered(nowMs - leftMs, inFlight, 30_000);
  }
  expect(window.width).toBeLessThanOrEqual(4);
});
