import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { isoTime } from "../util/clock.js";
import { ownTurn } from "../util/own-turn.js";
import type { Impact } from "../contract/manifest-change.js";
import type { Trouble } from "../contract/troubles.js";
import { ServerConnection } from "./connection.js";
import type { InboundMethod, Link, LinkEvents, LinkPorts, LinkStatus } from "./link.js";
import { addressToShow, canonicalUri, MCPL_SCHEME, type McplAddress } from "./mcpl-uri.js";
import { reachOf, step, type Phase, type Stimulus } from "./phase.js";
import { Redactor } from "./redactor.js";
import { Reporter } from "./reporter.js";
import { secretsOf } from "./secrets.js";
import type { Endpoint, ServerSettings } from "./settings.js";
import { StderrTail } from "./stderr-tail.js";

const MOST_SHOWN_SETS = 100;

const sameReach = (a: LinkStatus, b: LinkStatus) => a.reach === b.reach && a.disconnected === b.disconnected;

/** Two spellings of one address are one endpoint. */
const canonical = (endpoint: Endpoint) =>
  endpoint.kind === "websocket" ? { ...endpoint, url: canonicalUri(endpoint.url) } : endpoint;

/** A link with all that the gateway and its operator can do to it. It carries out the steps of `phase.ts`. */
export class ManagedLink implements Link {
  readonly id: string;
  status: LinkStatus;
  connection: ServerConnection | undefined;
  /** The receipt for the latest change of its manifest that this process saw. */
  manifestChange: { at: string; impacts: Impact[] } | undefined;
  private phase: Phase = { state: "unstarted" };
  /** The present transport, up or not. */
  private attempt: ServerConnection | undefined;
  /** The end of every earlier transport, which the next one waits for. */
  private ended: Promise<unknown> = Promise.resolve();
  private slowStarts = 0;
  /** Calls off the dial or the retry that is due next. */
  private cancelNext = () => {};
  private readonly methods = new Map<string, InboundMethod>();
  private readonly events = new EventEmitter<LinkEvents>().setMaxListeners(0);
  private readonly tail = new StderrTail();
  private readonly report: Reporter;
  private redact = (text: string) => text;

  constructor(
    public settings: ServerSettings,
    private readonly ports: LinkPorts,
  ) {
    this.id = settings.id;
    this.status = { reach: reachOf(this.phase), sinceMs: ports.clock.nowMs(), disconnected: false };
    this.report = new Reporter(this.id, ports.trace, (text) => this.redact(text));
  }

  get stderrTail(): string[] {
    return this.tail.lines();
  }

  /** Its `mcpl://` address in each form, free of secrets. */
  get address(): McplAddress | undefined {
    const { endpoint } = this.settings;
    if (endpoint.kind !== "websocket" || !MCPL_SCHEME.test(endpoint.url)) return undefined;
    return addressToShow(endpoint.url, new Redactor(secretsOf(this.settings)).diagnostic);
  }

  /** The feature sets that it declares, with their names made safe to show. */
  get featureSets(): { name: string; on: boolean }[] {
    const sets = this.connection?.featureSets.entries().take(MOST_SHOWN_SETS) ?? [];
    return [...sets].map(([name, { on }]) => ({ name: this.report.safe(name), on }));
  }

  /** For how long we haven't read from it, because it is too far ahead of the store. 0 while reading. */
  get pausedForMs(): number {
    return this.attempt?.backpressure.pausedForMs ?? 0;
  }

  /** What is wrong although it is up. */
  troubles(): Trouble[] {
    return this.connection?.troubles() ?? [];
  }

  on<E extends keyof LinkEvents>(event: E, listener: (...args: LinkEvents[E]) => void): void {
    (this.events as EventEmitter).on(event, (...args: LinkEvents[E]) => {
      try {
        listener(...args);
      } catch (error) {
        this.report.handlerFailed(event, error);
      }
    });
  }

  handle(method: string, inbound: InboundMethod): void {
    this.methods.set(method, inbound);
  }

  /** Also the first start: nothing runs until then, and the reach is `connecting`. Does nothing while up. */
  connect(): void {
    this.apply({ type: "connect" });
  }

  /** `gone` at once; resolves when the transport and its processes have ended. */
  async disconnect(): Promise<void> {
    this.apply({ type: "disconnect" });
    await this.ended;
  }

  /** Ends as `disconnect` does, but reads as `down`: the next holder of the lease will connect it. */
  async handOver(): Promise<void> {
    this.apply({ type: "hand-over" });
    await this.ended;
  }

  /** `connecting` at once and throughout. */
  restart(): void {
    this.apply({ type: "restart" });
  }

  /** A narrowed grant holds at once. Only a changed endpoint or `strict` makes a new transport. */
  reconfigure(settings: ServerSettings): void {
    const before = this.settings;
    if (isDeepStrictEqual(settings, before)) return;
    this.settings = settings;
    this.attempt?.reconfigure(settings);
    const moved =
      !isDeepStrictEqual(canonical(settings.endpoint), canonical(before.endpoint)) ||
      settings.strict !== before.strict;
    this.apply({ type: "reconfigured", moved });
    this.events.emit("settings", settings);
  }

  /** Resolves when none of our requests awaits an answer. */
  idle(): Promise<void> {
    return this.attempt?.idle() ?? Promise.resolve();
  }

  /** Takes the step and carries it out. Listeners see the new status, and may themselves move the link. */
  private apply(stimulus: Stimulus, reason?: string): void {
    const next = step(this.phase, stimulus, this.settings);
    if (!next) return;
    const { phase, underWay } = next;
    const { attempt, connection, status: before } = this;
    this.phase = phase;
    this.connection = phase.state === "ready" ? attempt : undefined;
    this.updateStatus(reason);
    if (underWay === "ends") {
      this.attempt = undefined;
      this.cancelNext();
      if (attempt) this.ended = attempt.close();
      if (phase.state === "dialing") this.cancelNext = this.dialWhenEnded();
      if (phase.state === "waiting") {
        this.cancelNext = this.ports.clock.after(phase.delayMs, () => this.apply({ type: "retry-due" }));
      }
    }
    if (connection) this.events.emit("drop", connection);
    else if (this.connection) this.events.emit("up", this.connection);
    if (this.phase === phase && !sameReach(this.status, before)) this.events.emit("reach", this.status);
  }

  private updateStatus(reason: string | undefined): void {
    const { phase, status: before } = this;
    const reach = reachOf(phase);
    const nowMs = this.ports.clock.nowMs();
    this.status = {
      reach,
      sinceMs: reach === before.reach ? before.sinceMs : nowMs,
      nextAttemptAtMs: phase.state === "waiting" ? nowMs + phase.delayMs : undefined,
      disconnected: phase.state === "stopped" && phase.byOperator,
      lastError: reason ?? before.lastError,
    };
    if (!sameReach(this.status, before) || this.status.lastError !== before.lastError) {
      this.ports.trace({ type: "server:reach", serverId: this.id, reach, reason });
    }
  }

  /** A server never has two transports. Gives the function that calls the dial off. */
  private dialWhenEnded(): () => void {
    let wanted = true;
    void this.ended.then(() => ownTurn(this.ports.clock)).then(() => wanted && this.dial());
    return () => (wanted = false);
  }

  private dial(): void {
    const { clock, random } = this.ports;
    const redactor = new Redactor(secretsOf(this.settings));
    this.redact = redactor.diagnostic;
    this.tail.begin(this.redact);
    this.attempt = new ServerConnection(this.settings, {
      ...this.ports,
      report: this.report,
      redactor,
      slowStarts: this.slowStarts,
      methods: this.methods,
      stderr: (chunk) => this.tail.add(chunk),
      opened: () => this.apply({ type: "opened" }),
      tooSlow: () => this.slowStarts++,
      up: () => {
        this.slowStarts = 0;
        this.apply({ type: "up", atMs: clock.monotonicMs() });
      },
      regranted: (connection) => this.events.emit("grant", connection),
      manifestChanged: (impacts) => this.noteManifestChange(impacts),
      troubled: (reason) => this.updateStatus(this.report.safe(reason)),
      lost: (reason, retry) =>
        this.apply(
          { type: "lost", retry, atMs: clock.monotonicMs(), random: random.fraction() },
          this.report.safe(this.withLastWords(reason)),
        ),
    });
  }

  private noteManifestChange(found: Impact[]): void {
    const impacts = found.map((impact) => ({ ...impact, subject: this.report.safe(impact.subject) }));
    this.manifestChange = { at: isoTime(this.ports.clock.nowMs()), impacts };
    this.ports.trace({ type: "server:manifest-changed", serverId: this.id, impacts });
    this.events.emit("manifest", impacts);
  }

  /** A child that refuses to start says why on stderr. Once it is up, its log may quote messages, which ours must not. */
  private withLastWords(reason: string): string {
    const refused = this.phase.state !== "ready" && reason.startsWith("it exited with code");
    const words = refused ? this.tail.lastWords() : undefined;
    return words === undefined ? reason : `${reason}: ${words}`;
  }
}
