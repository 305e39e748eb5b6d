import type { ContentBlock, InboxEvent } from "../contract/events.js";
import type { Outcome } from "../contract/outcome.js";
import type { TakenTurn, TurnEnd, TurnUsage } from "../contract/turns.js";
import type { Call } from "./connection.js";
import type { ToolList } from "./shapes.js";
import { isKeyed, toolCall, type OutcomeWith, type SpeechData } from "./tools.js";

type JsonSchema = Record<string, unknown>;

export interface TurnTool<Schema = JsonSchema> {
  description: string | undefined;
  inputSchema: Schema;
  execute(args: object): Promise<Outcome>;
}

/** One attempt at a conversation's new events, as a handler gets it. Its functions need no `this`. */
export interface ActiveTurn extends TakenTurn {
  /** The prompt, without its images. */
  text: string;
  /** The bare words of the messages that woke the agent. It is empty if something else did. */
  said: string;
  /** Aborts when the turn is over: replaced, out of time, stopped or ended. Its calls then throw. */
  signal: AbortSignal;
  /** Says something before the reply. A later attempt's same words aren't posted again. */
  speak: (text: string) => Promise<OutcomeWith<SpeechData>>;
  callTool: (name: string, args?: object) => Promise<Outcome>;
  /** By name, for a model library. `wrapSchema` turns a JSON Schema into the library's own kind. */
  tools: <Schema = JsonSchema>(
    wrapSchema?: (schema: JsonSchema) => Schema,
  ) => Promise<Record<string, TurnTool<Schema>>>;
  /** Adds to the tokens that are reported when the turn ends. */
  countUsage: (usage: TurnUsage) => void;
}

/** What a handler throws to say how its turn ends. Any other error ends it as `failed`. */
export class TurnError extends Error {
  override readonly name = "TurnError";
  readonly phase: Exclude<TurnEnd["phase"], "completed">;
  readonly retryInSeconds: number | undefined;

  constructor(
    message: string,
    options: ErrorOptions & { phase?: TurnError["phase"]; retryInSeconds?: number } = {},
  ) {
    super(message, options);
    this.phase = options.phase ?? "failed";
    this.retryInSeconds = options.retryInSeconds;
  }
}

/** Sends a call that ends with its turn. */
export type SendInTurn = <Answer>(call: Omit<Call, "signal">) => Promise<Answer>;

/** It would let a model take, and acknowledge, the events of other turns. */
export const NOT_FOR_TURNS = "inbox_read";

const wordsIn = (content: ContentBlock[]) =>
  content.flatMap(({ type, text }) => (type === "text" && typeof text === "string" ? [text] : [])).join("\n");

function saidIn(events: InboxEvent[]): string {
  // Under a debounce rule the messages don't wake, and one notice does when they pause.
  const isBurst = events.some((event) => event.type === "notice" && event.code === "burst-ended");
  return wordsIn(
    events.flatMap((event) => (event.type === "message" && (event.wake || isBurst) ? event.content : [])),
  );
}

/** A model's own key, such as "1", may be that of an old post, whose outcome it would then get in place of posting. */
export const withoutKey = <Args extends object>(tool: string, args: Args): Args =>
  isKeyed(tool) ? { ...args, requestId: undefined } : args;

export const speechIn = (turnId: string, text: string, requestId?: string): Call => ({
  method: "POST",
  path: "/v1/speech",
  body: { text, turnId, requestId },
  repeatable: true,
});

/** Posts get no key of the client's here: the gateway keys them by the work and the words. */
export function activeTurn(
  taken: TakenTurn,
  send: SendInTurn,
  signal: AbortSignal,
  usage: Required<TurnUsage>,
): ActiveTurn {
  const { turnId, prompt, events } = taken;
  const callTool = async (name: string, args: object = {}) =>
    send<Outcome>({ ...toolCall(name, args), turnId });
  return {
    ...taken,
    text: wordsIn(prompt),
    said: saidIn(events),
    signal,
    speak: (text) => send(speechIn(turnId, text)),
    callTool,
    async tools<Schema>(wrapSchema = (schema: JsonSchema) => schema as Schema) {
      const { tools } = await send<ToolList>({ method: "GET", path: "/v1/tools", repeatable: true });
      return Object.fromEntries(
        tools
          .filter(({ name }) => name !== NOT_FOR_TURNS)
          .map(({ name, description, inputSchema }) => [
            name,
            {
              description,
              inputSchema: wrapSchema(inputSchema),
              execute: (args) => callTool(name, withoutKey(name, args)),
            },
          ]),
      );
    },
    countUsage({ inputTokens, outputTokens }) {
      // The gateway would refuse an end with anything but whole numbers, and libraries give NaN for "unknown".
      usage.inputTokens += Math.max(0, Math.round(inputTokens || 0));
      usage.outputTokens += Math.max(0, Math.round(outputTokens || 0));
    },
  };
}
