import assert from "node:assert";
import type { Place } from "../contract/channel-state.js";
import type { EndedState } from "../contract/posts.js";
import type { Finding } from "../contract/wording.js";
import type { PostObstacle } from "../contract/wording/post.js";
import type { Waiting } from "./records.js";

/** Where a post is. `accepting`, `approving`, `preparing` and `ending` each last for one commit. docs/speech.md has the chart. */
export type Stage =
  | { is: "accepting" }
  /** It waits for a person, outside its channel's queue. */
  | { is: "held" }
  | { is: "approving" }
  /** Stored as accepted, so a restart would send it. */
  | { is: "waiting" }
  | { is: "preparing" }
  /** Stored as leaving, so a restart would call it unconfirmed. */
  | { is: "ready" }
  | { is: "sending" }
  /** `answer` is what stays true if the end is never stored. */
  | { is: "ending"; answer: Finding }
  | { is: "ended"; answer: Finding };

const NEXT_STAGES: Record<Stage["is"], Stage["is"][]> = {
  // It ends at once if the store refuses it.
  accepting: ["held", "waiting", "ready", "ending", "ended"],
  held: ["approving", "ending"],
  approving: ["waiting", "ending"],
  waiting: ["preparing", "held", "ending"],
  preparing: ["ready", "waiting", "ending"],
  ready: ["sending", "waiting", "held", "ending"],
  sending: ["waiting", "ending"],
  ending: ["ended"],
  ended: [],
};

const STAGE_OF_RECORD = { held: "held", accepted: "waiting", leaving: "ready" } as const;
const BEFORE_LEAVING = new Set<Stage["is"]>(["held", "approving", "waiting", "preparing"]);

/** All that decides the next step of the first post in a channel's queue. */
export interface Situation {
  stage: "waiting" | "ready";
  expired: boolean;
  /** The clock has jumped past the deadline. That may be real time, as after a suspend. */
  mayHaveExpired: boolean;
  shuttingDown: boolean;
  /** Its channel's posts need approval, and it has none: the setting came after its acceptance. */
  unapproved: boolean;
  obstacle: PostObstacle | undefined;
  /** Set while its server is still expected to list its channels. */
  listingDueMs: number | undefined;
  /** A request for its channel that must end first. */
  busy: Promise<void> | undefined;
  /** It is part of a backlog, and hasn't had its turn from the server's pacer. */
  needsPacing: boolean;
  needsOpen: boolean;
}

export type Step =
  | { do: "expire" | "ask-person" | "pace" | "open" | "prepare" | "send" }
  | { do: "halt"; obstacle: PostObstacle }
  | { do: "hold"; untilMs?: number }
  | { do: "await"; busy: Promise<void> };

/** It is asked again after every wait, so words are sent only when every check has just passed. */
export function nextStep(now: Situation): Step {
  if (now.expired) return { do: "expire" };
  if (now.mayHaveExpired) return { do: "halt", obstacle: { code: "clock-jumped" } };
  if (now.shuttingDown && now.stage === "waiting") return { do: "hold" };
  if (now.unapproved) return { do: "ask-person" };
  if (now.obstacle) return { do: "halt", obstacle: now.obstacle };
  if (now.listingDueMs !== undefined) return { do: "hold", untilMs: now.listingDueMs };
  if (now.busy) return { do: "await", busy: now.busy };
  if (now.needsPacing) return { do: "pace" };
  if (now.needsOpen) return { do: "open" };
  return { do: now.stage === "waiting" ? "prepare" : "send" };
}

/** Words from their acceptance to their end, and the callers that wait for them. */
export class Post {
  /** No caller is sure to hear of its end, so a notice will tell. */
  detached = false;
  /** Its channel was opened for it. */
  opened?: true;
  /** When those who wait for it are answered, even if its end isn't stored by then. */
  answerByMs?: number;
  #stage: Stage = { is: "accepting" };
  #answer?: Promise<Finding>;
  #resolve?: (answer: Finding) => void;

  constructor(
    readonly id: string,
    /** As it was accepted, held or approved. */
    public record: Waiting,
    public queueWhenDown: boolean,
    /** The state of the failed try that it replaces. */
    readonly replaces?: EndedState,
    /** The answer to the part of its speech that must leave first. */
    readonly after?: Promise<unknown>,
  ) {}

  get place(): Place {
    return this.record.route.place;
  }

  /** How traces name it. */
  get ids() {
    return { requestId: this.id, serverId: this.place.serverId, channelId: this.place.channelId };
  }

  get stage(): Stage["is"] {
    return this.#stage.is;
  }

  /** Defined once it is ending or has ended. */
  get lastAnswer(): Finding | undefined {
    return "answer" in this.#stage ? this.#stage.answer : undefined;
  }

  get isCancellable(): boolean {
    return BEFORE_LEAVING.has(this.stage) || this.stage === "ready";
  }

  get restartMaySend(): boolean {
    if (this.stage === "accepting") return this.record.state !== "leaving";
    return BEFORE_LEAVING.has(this.stage);
  }

  get hasListeners(): boolean {
    return this.#resolve !== undefined;
  }

  moveTo(stage: Stage): void {
    assert(NEXT_STAGES[this.stage].includes(stage.is), "A post skipped a stage.");
    this.#stage = stage;
    if (stage.is === "ended") this.tell(stage.answer);
  }

  /** Moves it to the stage that its record stands for. */
  accepted(): void {
    this.moveTo({ is: STAGE_OF_RECORD[this.record.state] });
  }

  /** What it is next told: its end, or that it is queued or held. */
  listen(): Promise<Finding> {
    if (this.#stage.is === "ended") return Promise.resolve(this.#stage.answer);
    return (this.#answer ??= new Promise((resolve) => (this.#resolve = resolve)));
  }

  tell(answer: Finding): void {
    this.#resolve?.(answer);
    this.#answer = this.#resolve = this.answerByMs = undefined;
  }
}
