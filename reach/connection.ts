import { isObject, type JsonObject } from "../util/json.js";
import { LONG } from "../util/long-text.js";
import { LIMITS } from "../contract/limits.js";
import type { Impact } from "../contract/manifest-change.js";
import type { Trouble } from "../contract/troubles.js";
import { Backpressure } from "./backpressure.js";
import { NO_GRANT, type Grant } from "./capabilities.js";
import { Dispatcher } from "./dispatcher.js";
import { initializeLimitMs, initializeParams, LACKS_MCPL, readGreeting } from "./handshake.js";
import type { Connection, InboundMethod, LinkPorts, Reply, RequestOptions } from "./link.js";
import { Negotiation } from "./negotiation.js";
import { NO_POLICY, type Policy } from "./policy.js";
import type { Redactor } from "./redactor.js";
import type { Reporter } from "./reporter.js";
import { RPC, RpcError } from "./rpc-error.js";
import {
  readFrame,
  readLargeFrame,
  readOutline,
  type AnswerBody,
  type Call,
  type Dropped,
  type Envelope,
  type RequestId,
} from "./rpc/frames.js";
import { Peer } from "./rpc/peer.js";
import { Probe } from "./rpc/probe.js";
import { ReadingLine } from "./rpc/reading-line.js";
import type { ServerSettings } from "./settings.js";
import { listenForToolChanges, mayBeStateless, namesStateless, STATELESS_META } from "./stateless.js";
import { NEWLINE } from "./transport/lines.js";
import { openTransport } from "./transport/open.js";
import type { Transport, TransportEvents } from "./transport/transport.js";
import { reportedTroubles, troublesOf, type Symptoms } from "./troubles.js";

export interface ConnectionPorts extends LinkPorts {
  report: Reporter;
  redactor: Redactor;
  /** How many starts in a row have outlasted the limit on `initialize`. */
  slowStarts: number;
  methods: ReadonlyMap<string, InboundMethod>;
  stderr(chunk: Buffer): void;
  /** None of the following is called after `close`. */
  opened(): void;
  tooSlow(): void;
  up(): void;
  regranted(connection: Connection): void;
  manifestChanged(impacts: Impact[]): void;
  /** Something is wrong, but the connection stays. */
  troubled(reason: string): void;
  /** The owner must now `close` it. */
  lost(reason: string, retry: boolean): void;
}

const BAD_TROUBLES = new RpcError(RPC.invalidParams, "troubles must be at most 10 of {level, text, fix}");
const DROP_ERRORS: Record<Dropped["why"], RpcError> = {
  "too-large": new RpcError(RPC.tooLarge, `A frame may have at most ${LIMITS.frameBytes} bytes`, {
    refusal: "too_large",
    limitBytes: LIMITS.frameBytes,
  }),
  "too-deep": new RpcError(RPC.invalidRequest, `JSON may nest at most ${LIMITS.jsonDepth} levels`, {
    refusal: "invalid",
  }),
};

/** One transport, from dialing to its end. Once its policy is settled, it is the link's connection. */
export class ServerConnection implements Connection {
  readonly backpressure: Backpressure;
  instructions: string | undefined;
  private readonly transport: Transport;
  private readonly line: ReadingLine;
  private readonly peer: Peer;
  private readonly probe: Probe;
  private readonly negotiation: Negotiation;
  private readonly dispatcher: Dispatcher;
  private closed = false;
  private lacksMcpl = false;
  private stopListening = () => {};
  private reported: Symptoms["reported"] = [];
  /** Set while an answer that was just read has yet to reach its caller. */
  private answersAhead = false;

  constructor(
    private settings: ServerSettings,
    private readonly ports: ConnectionPorts,
  ) {
    const { clock, report, methods } = ports;
    this.transport = (ports.openTransport ?? openTransport)(settings.endpoint, this.transportEvents(), clock);
    this.backpressure = new Backpressure(clock, this.transport);
    this.line = new ReadingLine(clock, this.backpressure);
    this.peer = new Peer({
      clock,
      pausedMs: () => this.backpressure.totalPausedMs,
      write: (frames) => this.transport.write(frames),
      mayAct: () => ports.mayAct(),
    });
    this.probe = new Probe(this.peer, clock, settings.endpoint.kind === "http", (reason) =>
      this.lose(reason),
    );
    this.negotiation = new Negotiation({
      peer: this.peer,
      clock,
      report,
      settings: () => this.settings,
      ended: (live, deliveries) => {
        this.probe.every(this.settings.pingIntervalMs);
        this.probe.checkSession();
        ports.up();
        this.dispatcher.release(deliveries, live);
      },
      changed: () => ports.regranted(this),
      manifestChanged: (impacts) => ports.manifestChanged(impacts),
      failed: (reason, close) => {
        report.policyFailed(reason);
        if (close) this.lose(reason, false);
        else ports.troubled(reason);
      },
    });
    this.dispatcher = new Dispatcher({
      methods,
      connection: this,
      strict: settings.strict,
      backpressure: this.backpressure,
      report,
      policies: this.negotiation,
      answer: (id, body) => this.answer(id, body),
    });
    const timeoutMs = initializeLimitMs(settings, ports.slowStarts);
    const params = initializeParams(settings.endpoint);
    this.peer.request("housekeeping", "initialize", params, timeoutMs, (reply) =>
      mayBeStateless(reply) ? this.discover(reply, timeoutMs) : this.greet(reply, timeoutMs),
    );
  }

  get grant(): Grant {
    return this.policy.grant;
  }

  get featureSets(): Policy["featureSets"] {
    return this.policy.featureSets;
  }

  get advertised(): Grant {
    return this.negotiation.pending?.advertised ?? NO_GRANT;
  }

  troubles(): Trouble[] {
    const { reported, lacksMcpl, negotiation, advertised } = this;
    return troublesOf(this.settings, this.policy, {
      reported,
      lacksMcpl,
      policyFailure: negotiation.failure && this.ports.report.safe(negotiation.failure),
      unadvertised: [...this.dispatcher.unadvertised].filter((path) => !advertised.has(path)),
      pausedForMs: this.backpressure.pausedForMs,
    });
  }

  request(method: string, params: JsonObject, options?: RequestOptions): Promise<Reply> {
    const timeoutMs = options?.timeoutMs ?? this.settings.requestTimeoutMs;
    return new Promise((resolve) => {
      const settle = (reply: Reply) => {
        resolve(reply);
        if (reply.kind === "error") this.probe.checkSession();
        if (!this.answersAhead) queueMicrotask(() => (this.answersAhead = false));
        this.answersAhead = true;
      };
      this.peer.request("work", method, params, timeoutMs, settle, options);
    });
  }

  notify(method: string, params: JsonObject): boolean {
    return this.peer.notify("work", method, params);
  }

  idle(): Promise<void> {
    return this.peer.idle();
  }

  /** A changed endpoint or `strict` needs a new connection. */
  reconfigure(settings: ServerSettings): void {
    this.settings = settings;
    if (this.negotiation.live) this.probe.every(settings.pingIntervalMs);
    this.negotiation.decide();
  }

  close(): Promise<void> {
    this.closed = true;
    this.backpressure.end();
    this.probe.stop();
    this.stopListening();
    this.negotiation.stop();
    this.peer.close();
    if (this.negotiation.pending) this.dispatcher.release(this.negotiation.pending, undefined);
    return this.line.close(this.transport.close());
  }

  private get policy(): Policy {
    return this.closed ? NO_POLICY : (this.negotiation.live ?? NO_POLICY);
  }

  private transportEvents(): TransportEvents {
    return {
      requestTimeoutMs: () => this.settings.requestTimeoutMs,
      inputSchemaOf: (id) => this.peer.optionsOf(id)?.inputSchema,
      opened: () => this.closed || this.ports.opened(),
      writable: () => this.peer.flush(),
      frame: (data) => this.read(data),
      oversized: (outline, bytes) =>
        this.line.add(outline.length, () => this.receive(readOutline(outline, "too-large", bytes))),
      failed: (id, reply) => this.line.add(0, () => this.peer.settle(id, reply)),
      suspect: () => this.negotiation.live && this.probe.ping(),
      stderr: (chunk) => this.ports.stderr(chunk),
      lost: (reason) => this.line.add(0, () => this.lose(reason)),
    };
  }

  /** Tried only after `initialize` is refused. MCP would try this first, but many connectors hang up on any other greeting. */
  private discover(refusal: Reply, limitMs: number): void {
    this.peer.meta = STATELESS_META;
    this.transport.goStateless?.();
    this.peer.request("housekeeping", "server/discover", {}, limitMs, (reply) => {
      const found = reply.kind === "result" && isObject(reply.result) ? reply.result : {};
      if (namesStateless(found.supportedVersions)) return this.greet(reply, limitMs, true);
      // It may know the revision and have failed in passing, so it is tried again.
      const greeting = readGreeting(refusal, this.settings, false);
      if (greeting.kind === "failed") this.lose(`${greeting.reason}, and server/discover failed too`);
    });
  }

  private greet(reply: Reply, limitMs: number, stateless = false): void {
    if (reply.kind === "no-answer" && reply.why === "timeout") {
      this.ports.tooSlow();
      return this.lose(
        `it did not answer initialize within ${limitMs} ms. Each try waits twice as long; "initializeTimeoutMs" sets the first limit`,
      );
    }
    const greeting = readGreeting(reply, this.settings, stateless);
    if (greeting.kind === "failed") return this.lose(greeting.reason, greeting.retry);
    this.lacksMcpl = greeting.lacksMcpl;
    this.instructions = greeting.instructions;
    if (greeting.lacksMcpl) this.ports.troubled(LACKS_MCPL);
    if (greeting.protocolVersion) this.transport.agreed?.(greeting.protocolVersion);
    if (!stateless) this.peer.notify("housekeeping", "notifications/initialized", {});
    else {
      this.probe.method = "server/discover";
      if (greeting.announcesToolChanges)
        this.stopListening = listenForToolChanges(this.peer, this.ports.clock);
    }
    this.negotiation.decide(greeting.offer);
    this.dispatcher.answerHeld();
  }

  private read(data: Buffer): boolean {
    const { redactor } = this.ports;
    // A transport must hear at once whether several lines are one frame.
    if (data.length > LONG && !data.subarray(0, -1).includes(NEWLINE)) {
      this.probe.heard();
      this.line.addLarge(data.length, readLargeFrame(data, redactor), (frame) => this.receive(frame));
      return true;
    }
    const frame = readFrame(data, redactor);
    if (frame) this.line.add(data.length, () => this.receive(frame));
    return frame !== undefined;
  }

  private receive(frame: Envelope | Dropped | undefined): void {
    if (!frame) return;
    if (this.closed) {
      if (frame.kind === "call") this.dispatcher.salvage(frame);
      return;
    }
    this.probe.heard();
    if (frame.kind === "answer") this.settle(frame.id, frame.answer, frame.marked);
    else if (frame.kind === "dropped") this.drop(frame);
    // Answers reach their callers through a promise. Served at once, a call would overtake those ahead of it.
    else if (this.answersAhead) queueMicrotask(() => this.serve(frame));
    else this.serve(frame);
  }

  private serve(call: Call): void {
    if (this.closed) this.dispatcher.salvage(call);
    else if (call.method === "mcpl/manifestChanged") {
      this.negotiation.manifestChanged();
      this.answer(call.id, { result: {} });
    } else if (call.method === "ping") this.answer(call.id, { result: {} });
    else if (call.method === "mcpl-gateway/troubles") this.takeTroubles(call);
    else if (call.method === "notifications/progress") this.takeProgress(call);
    else {
      this.dispatcher.receive(call);
      if (this.negotiation.live) this.backpressure.awaitRoom(this.ports.whenRoom?.());
    }
  }

  private takeProgress({ id, params }: Call): void {
    try {
      if (isObject(params)) this.peer.progressed(params);
    } catch (error) {
      this.ports.report.handlerFailed("progress", error);
    }
    this.answer(id, { result: {} });
  }

  private takeTroubles({ id, params }: Call): void {
    const { data } = reportedTroubles.safeParse(params);
    if (!data) return this.dispatcher.refuse(id, BAD_TROUBLES);
    const { report } = this.ports;
    this.reported = data.troubles.map(({ level, text, fix }) => ({
      level,
      text: report.safe(text),
      fix: report.safe(fix),
    }));
    this.answer(id, { result: {} });
  }

  private settle(id: RequestId, reply: Reply, marked = false): void {
    try {
      this.peer.settle(id, reply, marked);
    } catch (error) {
      // Callers' `onLate` runs here, and the frames behind this one must still be read.
      this.ports.report.handlerFailed("answer", error);
    }
  }

  private drop({ why, bytes, envelope }: Dropped): void {
    this.ports.report.frameDropped(why, bytes);
    if (envelope?.kind === "call") {
      this.ports.methods.get(envelope.method)?.refused?.(why === "too-large" ? why : "invalid");
      this.dispatcher.refuse(envelope.id, DROP_ERRORS[why]);
    }
    if (envelope?.kind === "answer") this.settle(envelope.id, { kind: "no-answer", why: "unreadable" });
  }

  private answer(id: RequestId | undefined, body: AnswerBody): void {
    if (id !== undefined && !this.peer.answer(id, body)) this.lose("it stopped reading our answers");
  }

  private lose(reason: string, retry = true): void {
    if (!this.closed) this.ports.lost(reason, retry);
  }
}
