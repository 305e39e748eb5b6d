import type { Violation } from "./history.js";

export interface Plant {
  /** In a module as `tsc` compiles it: text that is there exactly once, and what replaces it. */
  patches: [file: string, find: string, put: string][];
  /** What the checker must report. Any other failure doesn't count. */
  shows: Violation["kind"];
  /** The faults that bring it out. */
  only: RegExp;
}

/** Faults to plant in the product, one at a time, to show that the checker can fail. */
export const PLANTS = new Map<string, Plant>(
  Object.entries({
    "send-before-recording": {
      patches: [
        [
          "lifecycle/decide.js",
          'return channel.nextDecision(change, "agent");',
          `void channel.server.link.connection?.request(change === "open" ? "channels/open" : "channels/close", { channelId: channel.id });
          return channel.nextDecision(change, "agent");`,
        ],
      ],
      shows: "unrecorded request",
      only: /refuses writes|request lost/,
    },
    "resend-unconfirmed": {
      patches: [["speech/outbox/outbox.js", 'record.state === "leaving" ? "crash"', 'false ? "crash"']],
      shows: "doubled",
      only: /as a connector acts|answers late/,
    },
    "acknowledge-before-storing": {
      patches: [
        ["inbox/intake/intake.js", "add(arrival) {", "add(arrival) { arrival.answer?.({ accepted: true });"],
      ],
      shows: "lost",
      only: /as a connector acts|refuses writes|cut off/,
    },
    "skip-the-fence": {
      patches: [
        [
          "queue/redis/scripts.js",
          "~= words[at + 1] then return {'deposed'} end",
          "~= words[at + 1] then agent = 'stale:' .. words[5] end",
        ],
        // Commit numbers start again with each holder, so they would stop most stale writes by luck.
        [
          "queue/redis/scripts.js",
          "if words[2] ~= landed then",
          "if agent == words[4] and words[2] ~= landed then",
        ],
        // A heartbeat would tell the stale holder too.
        ["queue/ownership.js", "lease.onLost();", ";"],
      ],
      shows: "false answer",
      only: /after the takeover/,
    },
    "forget-what-work-said": {
      patches: [["speech/acceptance.js", "said.set(change, hash, id);", ";"]],
      shows: "doubled",
      only: /SIGKILL/,
    },
    "complete-failed-work": {
      patches: [["turns/work.js", 'if (input.end === "completed")', 'if (input.end !== "failed")']],
      shows: "lost",
      only: /SIGKILL/,
    },
    "skip-dedupe": {
      patches: [["inbox/intake/triage.js", "if (dedupe.isRepeat(", "if (false && dedupe.isRepeat("]],
      shows: "doubled",
      only: /connector/,
    },
    "call-a-timeout-not-posted": {
      patches: [
        [
          "speech/outbox/transmit.js",
          "ending: unconfirmed({ place, doubt: { why } })",
          'ending: notPosted({ place, obstacle: { code: "server-down" } })',
        ],
      ],
      shows: "false answer",
      only: /late|never answers/,
    },
    "never-reconcile": {
      patches: [
        [
          "lifecycle/reconciler.js",
          "!this.#inFlight.has(each)",
          "!each.decision && !this.#inFlight.has(each)",
        ],
      ],
      shows: "adrift",
      only: /connector killed|answers wrongly/,
    },
    "inbox-out-of-order": {
      patches: [["inbox/intake/intake.js", "this.#waiting.push(item);", "this.#waiting.unshift(item);"]],
      shows: "out of order",
      only: /connector/,
    },
    "read-before-subscribing": {
      patches: [["lifecycle/requests.js", 'await send(channel, "open", { provisional: true })', "{}"]],
      shows: "lost",
      only: /connector killed$/,
    },
    "hide-a-gap": {
      patches: [["inbox/catch-up/catch-up.js", "if (!complete)", "if (false)"]],
      shows: "lost",
      only: /SIGKILL$|floods/,
    },
    "sleep-through-a-dm": {
      patches: [["inbox/catch-up/history.js", "if (isDm)", "if (false)"]],
      shows: "slept through",
      only: /connector killed$/,
    },
    "sleep-through-a-mention": {
      patches: [["inbox/intake/delivery.js", "if (arrival.unsorted && ", "if (false && "]],
      shows: "slept through",
      only: /connector killed$/,
    },
    "forget-own-author": {
      patches: [["inbox/authors/own-authors.js", "if (ours && !known)", "if (false)"]],
      shows: "false answer",
      only: /connector killed$/,
    },
    "drop-a-flood": {
      patches: [
        [
          "inbox/intake/intake.js",
          "add(arrival) {",
          "add(arrival) { if (this.#waiting.length > 200) return arrival.answer?.({ accepted: true });",
        ],
      ],
      shows: "lost",
      only: /floods|acts late/,
    },
    "overlook-a-rollback": {
      patches: [["queue/redis/scripts.js", "if wentBack then return", "if false then return"]],
      shows: "lost",
      only: /store goes back$|acts late/,
    },
    "resend-after-a-rollback": {
      patches: [["speech/outbox/outbox.js", "record.acceptedAtMs < restoredAtMs &&", "false &&"]],
      shows: "doubled",
      only: /store goes back$|hangs|connector killed$/,
    },
    "follow-the-clock": {
      patches: [
        ["util/steady-time.js", "return Math.round(monotonicMs + this.#offsetMs);", "return wallMs;"],
      ],
      shows: "false answer",
      only: /clock|connector killed$|hangs/,
    },
  } satisfies Record<string, Plant>),
);

/** Throws if the build no longer has the text, so that a plant can't quietly become a no-op. */
export function patched(source: string, [file, find, put]: Plant["patches"][number]) {
  const pieces = source.split(find);
  if (pieces.length === 2) return pieces.join(put);
  throw new Error(`The patch no longer applies: ${file} has this ${pieces.length - 1} times: ${find}`);
}
