import { within } from "../../util/clock.js";
import { isObject, type JsonObject } from "../../util/json.js";
import { KeyedLock } from "../../util/keyed-lock.js";
import { invalid, type Finding } from "../../contract/wording.js";
import { named } from "../../contract/wording/phrases.js";
import type { CallObstacle, StateFault } from "../../contract/wording/relay.js";
import type { AgentContext } from "../../queue/agent-context.js";
import { obstacleTo } from "../../reach/obstacles.js";
import type { Link, Reply } from "../../reach/link.js";
import type { FeatureSet } from "../../reach/manifest.js";
import { RPC, unavailable } from "../../reach/rpc-error.js";
import { obstacleOf, UNREADABLE } from "../replies.js";
import type { Checkpoint, Checkpoints, Origin } from "./checkpoints.js";

const SAVE_WAIT_MS = 5000;

/** Stands for a feature set when nothing says which one some state belongs to. */
const UNNAMED = "";

/**
 * The feature set that a tool's state belongs to when neither the tool nor the state says: the only
 * one that leaves state with the host, or else can roll back, or else exists. Undefined when the
 * manifest doesn't speak of state at all and has several.
 */
function declaredOwner(featureSets: ReadonlyMap<string, FeatureSet>): string | undefined {
  const sets = [...featureSets];
  for (const declares of ["hostState", "rollback"] as const) {
    const [first, second] = sets.filter(([, set]) => set[declares]);
    if (first) return second ? UNNAMED : first[0];
  }
  return sets.length === 1 ? sets[0]?.[0] : undefined;
}

const succeeded = (reply: Reply) =>
  reply.kind === "result" && isObject(reply.result) && reply.result.success === true;

/** One server's state (MCPL §8): it goes with tool calls, the server can read and write it, and it can be rolled back. */
export class ServerState {
  readonly #lock = new KeyedLock();
  #declaredOwner?: string;

  constructor(
    private readonly context: AgentContext,
    private readonly link: Link,
    readonly checkpoints: Checkpoints,
  ) {
    for (const event of ["up", "grant"] as const) {
      link.on(event, ({ featureSets }) => (this.#declaredOwner = declaredOwner(featureSets)));
    }
    link.handle("state/update", {
      namesFeatureSet: true,
      exactIntegers: true,
      handle: (params) => this.#update(params),
    });
    link.handle("state/get", {
      namesFeatureSet: true,
      handle: async (params) => {
        await checkpoints.saving;
        const head = this.#head(this.#featureSetIn(params));
        return { checkpoint: head?.checkpoint ?? null, data: head?.data ?? null };
      },
    });
  }

  /** The feature set whose state goes with a tool that names none. */
  get usualFeatureSet(): string {
    if (this.#declaredOwner !== undefined) return this.#declaredOwner;
    const { heads } = this.checkpoints;
    return heads.size === 1 ? heads.entries().next().value![0] : UNNAMED;
  }

  isHostManaged(featureSet: string): boolean {
    const declared = this.link.connection?.featureSets.get(featureSet)?.hostState;
    return declared === true || this.#head(featureSet)?.data !== undefined;
  }

  /** Adds what the server needs to carry on from its last checkpoint. */
  addTo(params: JsonObject, featureSet: string): JsonObject {
    const head = this.#head(featureSet);
    if (!head) return params;
    return { ...params, checkpoint: head.checkpoint, state: head.data };
  }

  /** Two calls that start from one state would each lose the other's change. */
  inTurn<T>(featureSet: string, work: () => Promise<T>): Promise<T> {
    return this.#lock.run(featureSet, work);
  }

  /** Stores the state of a tool's result. */
  async keep(featureSet: string, state: JsonObject, from?: Origin): Promise<StateFault | undefined> {
    const recorded = this.checkpoints.record(() => this.#featureSetIn(state, featureSet), state, from);
    if ("problem" in recorded) return { kind: "rejected", problem: recorded.problem };
    return (await this.savedSoon(recorded.saved)) ? undefined : { kind: "unsaved" };
  }

  async savedSoon(saved: Promise<boolean>): Promise<boolean> {
    return (await within(this.context.clock, SAVE_WAIT_MS, saved)) ?? false;
  }

  /** On chat servers this deletes real posts, so nothing but a caller's request leads here. */
  async rollBack(checkpoint: string, featureSet: string | undefined): Promise<Finding> {
    const candidates = this.checkpoints
      .named(checkpoint)
      .filter((record) => featureSet === undefined || [featureSet, UNNAMED].includes(record.featureSet));
    const target = candidates.find((record) => record.featureSet === featureSet) ?? candidates[0];
    if (!target) {
      return invalid(`this host has no checkpoint ${named(checkpoint)} of server ${named(this.link.id)}`);
    }
    const owner = featureSet ?? (candidates.length === 1 ? target.featureSet : UNNAMED);
    if (owner === UNNAMED) {
      return invalid(`say which featureSet checkpoint ${named(checkpoint)} belongs to`);
    }
    return this.inTurn(target.featureSet, () => this.#askRollback(target, owner));
  }

  async #askRollback(target: Checkpoint, featureSet: string): Promise<Finding> {
    const { context, link } = this;
    const about = { serverId: link.id, checkpoint: target.checkpoint };
    const hindered = (obstacle: CallObstacle): Finding => ({ kind: "rollback-hindered", ...about, obstacle });
    const { checkpoints } = this;
    if (checkpoints.saving && !(await this.savedSoon(checkpoints.saving)))
      return hindered({ code: "store-refused" });
    const obstacle = obstacleTo(context, link, "tools");
    if (obstacle) return hindered(obstacle);
    if (link.connection!.featureSets.get(featureSet)?.on === false)
      return hindered({ code: "not-permitted" });
    const from = checkpoints.originOf(target.featureSet);
    const reply = await link.connection!.request(
      "state/rollback",
      { featureSet, checkpoint: target.checkpoint },
      { onLate: (late) => succeeded(late) && checkpoints.rollBackTo(target, from) },
    );
    if (reply.kind !== "result")
      return hindered(
        obstacleOf(reply, link, context.clock.nowMs(), [RPC.methodNotFound, RPC.checkpointUnknown]),
      );
    if (succeeded(reply)) {
      const moved = checkpoints.rollBackTo(target);
      return {
        kind: "rolled-back",
        ...about,
        saved: "saved" in moved && (await this.savedSoon(moved.saved)),
      };
    }
    const { success, reason }: JsonObject = isObject(reply.result) ? reply.result : {};
    const words = typeof reason === "string" ? reason : undefined;
    return hindered(success === false ? { code: "server-refused", words } : UNREADABLE);
  }

  async #update(params: JsonObject): Promise<JsonObject> {
    const recorded = this.checkpoints.record(() => this.#featureSetIn(params), params);
    if ("problem" in recorded) return { accepted: false, reason: `Not kept: ${recorded.problem}.` };
    if (await recorded.saved) return { accepted: true };
    throw unavailable("The host is stopping, and the state may not have been stored");
  }

  #head(featureSet: string): Checkpoint | undefined {
    return this.checkpoints.heads.get(featureSet);
  }

  #featureSetIn({ featureSet }: JsonObject, otherwise = this.usualFeatureSet): string {
    return typeof featureSet === "string" ? featureSet : otherwise;
  }
}
