import { withDigitStrings } from "../util/exact-json.js";
import { isObject, type JsonObject } from "../util/json.js";
import { LIMITS } from "../contract/limits.js";
import type { Backpressure } from "./backpressure.js";
import type { Capability } from "./capabilities.js";
import type { Connection, InboundMethod } from "./link.js";
import type { Negotiation } from "./negotiation.js";
import { NO_POLICY, type Policy } from "./policy.js";
import type { Reporter } from "./reporter.js";
import { invalidParams, RPC, RpcError, unavailable } from "./rpc-error.js";
import type { AnswerBody, Call, RequestId } from "./rpc/frames.js";

export interface DispatcherPorts {
  methods: ReadonlyMap<string, InboundMethod>;
  connection: Connection;
  strict: boolean;
  report: Reporter;
  backpressure: Backpressure;
  policies: Pick<Negotiation, "live" | "pending">;
  answer(id: RequestId, body: AnswerBody): void;
}

interface IncomingCall {
  call: Call;
  method: InboundMethod;
  params: JsonObject;
  /** Undefined for a notification, and once it has been answered. */
  replyTo: RequestId | undefined;
}

export const EARLY_CALLS = 10_000;
const EARLY_BYTES = LIMITS.frameBytes;

/** What servers don't send twice. */
const MESSAGES = new Set<Capability | undefined>(["pushEvents", "channels.incoming"]);
/** With the registrations that make their channels known. */
const DELIVERIES = new Set([...MESSAGES, "channels.register"]);

const notPermitted = (code: number, message: string, data: JsonObject) =>
  new RpcError(code, message, { refusal: "not_permitted", ...data });

const paramsOf = ({ params, marked }: Call, method: InboundMethod) =>
  marked && !method.exactIntegers ? withDigitStrings(params) : params;

/** Takes a server's calls to their handlers in wire order, and holds those that precede the receipt. */
export class Dispatcher {
  /** What the server has called without advertising it. */
  readonly unadvertised = new Set<Capability>();
  private held: IncomingCall[] = [];
  private heldBytes = 0;

  constructor(private readonly ports: DispatcherPorts) {}

  receive(call: Call): void {
    const method = this.ports.methods.get(call.method);
    if (!method) return this.refuse(call.id, new RpcError(RPC.methodNotFound, "Method not found"));
    const params = paramsOf(call, method) ?? {};
    if (!isObject(params) || (call.params === null && method.refusesNull)) {
      method.refused?.("invalid");
      return this.refuse(call.id, invalidParams("params must be an object"));
    }
    const incoming = { call, method, params, replyTo: call.id };
    const live = this.ports.policies.live;
    if (live) this.run(incoming, live);
    else if (this.ports.strict && method.capability) this.run(incoming, NO_POLICY);
    else this.hold(incoming);
  }

  /** While a transport closes, the messages already on their way are still taken. */
  salvage(call: Call): void {
    const method = this.ports.methods.get(call.method);
    const policy = this.ports.policies.live ?? (this.ports.strict ? undefined : this.ports.policies.pending);
    if (!method || !policy || !MESSAGES.has(method.capability)) return;
    const params = paramsOf(call, method);
    if (isObject(params)) this.run({ call, method, params, replyTo: undefined }, policy);
  }

  /** For the calls that came before the manifest did. */
  answerHeld(): void {
    this.held = this.held.filter((incoming) => this.answerEarly(incoming));
  }

  /**
   * Handles the calls that were held. Messages and registrations, which would otherwise be lost, are judged by
   * `deliveries`. The rest are judged by `others`, or dropped if it is undefined.
   */
  release(deliveries: Policy, others: Policy | undefined): void {
    this.heldBytes = 0;
    for (const incoming of this.held.splice(0)) {
      const policy = DELIVERIES.has(incoming.method.capability) ? deliveries : others;
      if (policy) this.run(incoming, policy);
    }
  }

  refuse(id: RequestId | undefined, { code, message, data }: RpcError): void {
    if (id !== undefined) this.ports.answer(id, { error: { code, message, data } });
  }

  private hold(incoming: IncomingCall): void {
    if (this.held.length >= EARLY_CALLS || this.heldBytes >= EARLY_BYTES) {
      incoming.method.refused?.("too-early", incoming.params);
      return this.deny(incoming, unavailable("Too much was sent before the policy's receipt"));
    }
    if (!this.answerEarly(incoming)) return;
    this.held.push(incoming);
    this.heldBytes += incoming.call.bytes;
  }

  /** False when the call was refused, so that nothing is left to apply. */
  private answerEarly(incoming: IncomingCall): boolean {
    const pending = this.ports.policies.pending;
    if (!pending || !incoming.method.answerEarly || incoming.replyTo === undefined) return true;
    if (!this.admits(incoming, pending)) return false;
    try {
      this.succeed(incoming, incoming.method.answerEarly(incoming.params));
      incoming.replyTo = undefined;
      return true;
    } catch (error) {
      this.fail(incoming, error);
      return false;
    }
  }

  private run(incoming: IncomingCall, policy: Policy): void {
    if (!this.admits(incoming, policy)) return;
    const { bytes, id: requestId } = incoming.call;
    try {
      const result = incoming.method.handle(incoming.params, {
        connection: this.ports.connection,
        bytes,
        requestId,
      });
      if (!(result instanceof Promise)) return this.succeed(incoming, result);
      const backlog = incoming.method.awaitsAgent ? undefined : this.ports.backpressure;
      backlog?.began(bytes);
      result.then(
        (value: unknown) => {
          backlog?.finished(bytes);
          this.succeed(incoming, value);
        },
        (error: unknown) => {
          backlog?.finished(bytes);
          this.fail(incoming, error);
        },
      );
    } catch (error) {
      this.fail(incoming, error);
    }
  }

  private admits(incoming: IncomingCall, policy: Policy): boolean {
    const error = this.capabilityError(incoming, policy) ?? this.featureSetError(incoming, policy);
    if (!error) return true;
    incoming.method.refused?.("not-granted", incoming.params);
    this.deny(incoming, error);
    return false;
  }

  /** MCPL §5.4. */
  private capabilityError({ method: { capability } }: IncomingCall, policy: Policy): RpcError | undefined {
    if (!capability || policy.grant.has(capability)) return undefined;
    // Under `strict` this is also the answer before any policy, when nothing is known of the manifest.
    if (policy === NO_POLICY || policy.advertised.has(capability)) {
      return notPermitted(RPC.capabilityDenied, "Capability denied", { capability });
    }
    this.unadvertised.add(capability);
    const message = `Capability denied: the manifest doesn't advertise ${capability}. The host's operator can add it to this server's "assume"`;
    return notPermitted(RPC.capabilityDenied, message, { capability });
  }

  /** MCPL §6.4. Unless `strict`, the grant decides when a feature set's `uses` leaves the capability out. */
  private featureSetError(
    { method, params: { featureSet } }: IncomingCall,
    policy: Policy,
  ): RpcError | undefined {
    const { capability, namesFeatureSet } = method;
    const { strict, report } = this.ports;
    if (!namesFeatureSet) return undefined;
    if (typeof featureSet !== "string")
      return strict ? invalidParams("featureSet must be a string") : undefined;
    const set = policy.featureSets.get(featureSet);
    if (!set && (strict || policy.featureSets.size > 0)) {
      return notPermitted(RPC.featureSetUnknown, "Unknown feature set", { featureSet });
    }
    if (set?.on === false) return notPermitted(RPC.featureSetOff, "Feature set not enabled", { featureSet });
    if (set && (!capability || set.uses.includes(capability))) return undefined;
    if (strict)
      return notPermitted(RPC.capabilityDenied, "The feature set's uses lacks this capability", {
        capability,
        featureSet,
      });
    report.wrongUses(featureSet);
    return undefined;
  }

  private succeed({ replyTo }: IncomingCall, result: unknown): void {
    if (replyTo !== undefined) this.ports.answer(replyTo, { result: result ?? {} });
  }

  private deny(incoming: IncomingCall, error: RpcError): void {
    this.ports.report.callRefused(incoming.call.method, error.code);
    this.refuse(incoming.replyTo, error);
  }

  private fail(incoming: IncomingCall, error: unknown): void {
    if (error instanceof RpcError) return this.deny(incoming, error);
    this.ports.report.handlerFailed(incoming.call.method, error);
    this.refuse(incoming.replyTo, new RpcError(RPC.internal, "Internal error", { refusal: "unavailable" }));
  }
}
