import { globMatcher } from "../../util/globs.js";
import type { JsonObject } from "../../util/json.js";
import type { Trouble } from "../../contract/troubles.js";
import type { Finding } from "../../contract/wording.js";
import { named } from "../../contract/wording/phrases.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Link } from "../../reach/link.js";
import { obstacleTo } from "../../reach/obstacles.js";
import type { Narrowing } from "../../reach/settings.js";
import { boundedInput } from "./bounded-input.js";
import { readRules, ruleFor, selectFields, type CallIdentity, type Rule } from "./filter.js";

const OBSERVE = "toolLifecycle.observe";
const INPUTS = "toolLifecycle.inputs";

export type CallEnd = { phase: "completed"; isError: boolean } | { phase: "failed" | "aborted" };

/** A server that may be told of calls. It is dropped, with its rules, when the connection or the grant ends. */
interface Observer {
  mayHear: CallTest;
  mayRead: CallTest;
  rules?: Rule[];
}

type CallTest = (call: CallIdentity) => boolean;

const statesNothing = ({ tools, classes, conversations }: Narrowing = {}) =>
  !tools && !classes && !conversations;

/** The calls that a server may hear of. */
function observable(narrowing: Narrowing = {}): CallTest {
  const { classes } = narrowing;
  const named = byName(narrowing);
  return (call) => named(call) && (!classes || call.class.some((one) => classes.includes(one)));
}

/**
 * The calls whose arguments it may see. Those of a `comms` tool are someone else's conversation, and an unclassed tool
 * may be one. A tool with several classes needs each of them allowed (RFC-008 §5.3).
 */
function readable(narrowing: Narrowing = {}): CallTest {
  if (statesNothing(narrowing)) return () => false;
  const { classes } = narrowing;
  const named = byName(narrowing);
  return (call) =>
    named(call) &&
    call.class.length > 0 &&
    call.class.every((one) => one !== "comms" && (!classes || classes.includes(one)));
}

function byName({ tools = ["*"], conversations = ["*"] }: Narrowing): CallTest {
  const [isTool, isConversation] = [globMatcher(tools), globMatcher(conversations)];
  return (call) => isTool(call.tool) && isConversation(call.conversationId);
}

/** A refusal is a result like any other. Only a server's tool can end without one. */
export function endOf(finding: Finding, ok: boolean): CallEnd {
  const obstacle = finding.kind === "tool-hindered" ? finding.obstacle : undefined;
  switch (obstacle?.code) {
    case "cancelled":
      return { phase: "aborted" };
    case "unconfirmed":
      return { phase: obstacle.why === "cancelled" ? "aborted" : "failed" };
    case "failed":
    case "unfinished":
      return { phase: "failed" };
    default:
      return { phase: "completed", isError: !ok };
  }
}

/** Why a grant of `toolLifecycle.inputs` brings this server no arguments. */
export function uselessInputsGrant({ id: serverId, connection, settings }: Link): Trouble[] {
  if (!connection?.grant.has(INPUTS)) return [];
  const observes = connection.grant.has(OBSERVE);
  if (observes && !statesNothing(settings.toolLifecycle?.inputs)) return [];
  const text = `Server ${named(serverId)} is granted ${INPUTS}, but gets no tool's arguments.`;
  const fix = observes
    ? 'Say which tools\' it may see, as in "toolLifecycle": {"inputs": {"classes": ["shell"]}}.'
    : `Grant it ${OBSERVE} too.`;
  return [{ code: "tool-inputs-unused", level: "warn", text, fix, serverId }];
}

/** The servers that are told of an agent's tool calls (MCPL RFC-007). They never get a result. */
export class Observers {
  readonly #observers = new Map<Link, Observer>();

  constructor(private readonly context: AgentContext) {}

  get any(): boolean {
    return this.#observers.size > 0;
  }

  attach(link: Link): void {
    for (const event of ["up", "grant", "drop", "settings"] as const)
      link.on(event, () => this.#regrant(link));
    link.handle("tools/observe", {
      capability: OBSERVE,
      refusesNull: true,
      handle: (params) => {
        const rules = readRules(params);
        const observer = this.#observers.get(link);
        if (observer) observer.rules = rules;
      },
    });
  }

  /** The filter that the server has asked for. */
  rulesOf(link: Link): Rule[] | undefined {
    return this.#observers.get(link)?.rules;
  }

  /** Gives the function that reports the call's end to those who heard of its start. */
  started(call: CallIdentity, args: JsonObject): (end: CallEnd) => void {
    const { clock } = this.context;
    const startedMs = clock.monotonicMs();
    const told = [...this.#observers].filter(([link, observer]) =>
      this.#tellStart(link, observer, call, args),
    );
    return (end) => {
      const durationMs = Math.round(clock.monotonicMs() - startedMs);
      for (const [link, observer] of told) {
        if (this.#observers.get(link) === observer && observer.mayHear(call))
          link.connection?.notify("tools/lifecycle", { ...call, ...end, durationMs });
      }
    };
  }

  #tellStart(link: Link, observer: Observer, call: CallIdentity, args: JsonObject): boolean {
    const { connection } = link;
    if (!connection || link.id === call.serverId || obstacleTo(this.context, link, OBSERVE)) return false;
    const rule = observer.mayHear(call) && ruleFor(observer.rules, call);
    if (!rule) return false;
    let input: JsonObject = {};
    if (rule.input && connection.grant.has(INPUTS)) {
      input = observer.mayRead(call)
        ? boundedInput(rule.input === true ? args : selectFields(args, rule.input))
        : { inputWithheld: true };
    }
    return connection.notify("tools/lifecycle", { ...call, phase: "started", ...input });
  }

  #regrant(link: Link): void {
    if (uselessInputsGrant(link).length > 0)
      this.context.trace({ type: "tools:inputs-unused", serverId: link.id });
    if (!link.connection?.grant.has(OBSERVE)) return void this.#observers.delete(link);
    const { observe, inputs } = link.settings.toolLifecycle ?? {};
    const tests = { mayHear: observable(observe), mayRead: readable(inputs) };
    this.#observers.set(link, Object.assign(this.#observers.get(link) ?? {}, tests));
  }
}
