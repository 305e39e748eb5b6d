import type { Line } from "../history.js";

/** A write gives the next value, or nothing where it can't happen. A read holds or doesn't. */
export type Step<V> = { write(value: V): V | undefined } | { read(value: V): boolean };

/** Something whose steps took place, in order, at unknown instants between `start` and `end`. */
export interface Access<V> extends Line {
  steps: Step<V>[];
  /** It may never have happened. */
  optional?: boolean;
  /** It can't happen once a write that began after this time has. */
  shutOutAfter?: number;
}

/** One way things may have gone: the value, and how many steps each access under way has taken. */
interface Course<V> {
  value: V;
  taken: number[];
}

/**
 * Checks that one value, changed at single instants, explains every access (linearizability). Gives the
 * accesses that nothing explains, and the values that it can have at the end.
 */
export function linearize<V extends string>(initial: V[], accesses: Access<V>[]) {
  const moments = accesses
    .flatMap((access) => [
      { at: access.start, access, begins: true },
      { at: access.end, access, begins: false },
    ])
    .sort((a, b) => a.at - b.at);
  const underWay: Access<V>[] = [];
  const unexplained: Access<V>[] = [];
  let courses: Course<V>[] = initial.map((value) => ({ value, taken: [] }));

  for (const { access, begins } of moments) {
    if (begins) {
      underWay.push(access);
      for (const course of courses) course.taken.push(0);
      continue;
    }
    const slot = underWay.indexOf(access);
    const all = everyContinuation(courses, underWay);
    const fitting = all.filter(({ taken }) => access.optional || taken[slot] === access.steps.length);
    if (fitting.length === 0) unexplained.push(access);
    courses = fitting.length > 0 ? fitting : all;
    underWay.splice(slot, 1);
    for (const course of courses) course.taken.splice(slot, 1);
  }
  return { unexplained, possible: [...new Set(courses.map((course) => course.value))] };
}

function everyContinuation<V extends string>(courses: Course<V>[], underWay: Access<V>[]) {
  const found = new Map<string, Course<V>>();
  const visit = ({ value, taken: before }: Course<V>) => {
    // A read changes nothing, so taking it as soon as it holds rules nothing out.
    const taken = before.map((count, slot) => {
      const step = underWay[slot]!.steps[count];
      return step && "read" in step && step.read(value) ? count + 1 : count;
    });
    const key = `${value} ${taken.join("")}`;
    if (found.has(key)) return;
    found.set(key, { value, taken });
    for (const [slot, access] of underWay.entries()) {
      const step = access.steps[taken[slot]!];
      const next = step && "write" in step ? step.write(value) : undefined;
      if (next === undefined) continue;
      const after = underWay.map((other, index) => {
        if (index === slot) return taken[index]! + 1;
        const shutOut = !access.optional && (other.shutOutAfter ?? Infinity) < access.start;
        return shutOut ? other.steps.length : taken[index]!;
      });
      visit({ value: next, taken: after });
    }
  };
  courses.forEach(visit);
  return [...found.values()];
}
