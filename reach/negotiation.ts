import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../util/clock.js";
import { isObject } from "../util/json.js";
import type { Impact } from "../contract/manifest-change.js";
import type { Reply } from "./link.js";
import {
  impactsOf,
  decidePolicy,
  mcpOnly,
  narrowed,
  readPolicyReceipt,
  updateParams,
  type Offer,
  type Policy,
  type PolicyReceipt,
} from "./policy.js";
import { readManifest } from "./manifest.js";
import type { Reporter } from "./reporter.js";
import type { Peer } from "./rpc/peer.js";
import type { ServerSettings } from "./settings.js";

export interface NegotiationPorts {
  peer: Peer;
  clock: Clock;
  report: Reporter;
  settings(): ServerSettings;
  /** The first policy is in force. Messages that came before it are judged by `deliveries`. */
  ended(live: Policy, deliveries: Policy): void;
  changed(live: Policy): void;
  manifestChanged(impacts: Impact[]): void;
  /** No grant came of a request. With `close`, the server wants no connection on these terms. */
  failed(reason: string, close: boolean): void;
}

const MANIFEST_FETCH_GAP_MS = 1000;

/** One connection's policy: it narrows at once, and widens only on a receipt (MCPL §6.7). */
export class Negotiation {
  /** In force. Undefined until the first policy is settled. */
  live: Policy | undefined;
  /** The latest that we decided on. */
  pending: Policy | undefined;
  /** Why the latest request brought no grant. */
  failure: string | undefined;
  private offer: Offer | undefined;
  /** What was in force before a change of manifest whose outcome is still open. */
  private beforeChange: Policy | undefined;
  private manifestStale = false;
  private fetching = false;
  private cancelPause = () => {};
  private stopped = false;

  constructor(private readonly ports: NegotiationPorts) {}

  /** Decides again, on a new offer or on new settings. */
  decide(offer = this.offer): void {
    if (!offer || this.stopped) return;
    const isNewOffer = offer !== this.offer;
    this.offer = offer;
    const settings = this.ports.settings();
    const policy = decidePolicy(offer, settings);
    if (isDeepStrictEqual(policy, this.pending)) return;
    this.pending = policy;
    if (isNewOffer) this.beforeChange ??= this.live;
    this.ports.report.decided(policy);
    if (!offer.manifest) return this.enforce(policy, policy);
    if (this.live) this.enforce(narrowed(this.live, policy), policy);

    const receive = (reply: Reply) => {
      // A later decision has its own request, whose receipt is the one that counts.
      if (this.stopped || policy !== this.pending) return;
      this.apply(readPolicyReceipt(reply, settings.strict), policy);
      this.reportChange();
    };
    const { peer } = this.ports;
    const params = updateParams(policy);
    peer.request("housekeeping", "featureSets/update", params, settings.policyTimeoutMs, receive, {
      onLate: receive,
    });
  }

  /** Any number of notices cost one fetch at a time, with a pause after each. */
  manifestChanged(): void {
    this.manifestStale = true;
    this.fetchManifest();
  }

  stop(): void {
    this.stopped = true;
    this.cancelPause();
  }

  private apply(receipt: PolicyReceipt, policy: Policy): void {
    this.failure = "reason" in receipt ? receipt.reason : undefined;
    switch (receipt.kind) {
      case "accepted":
        return this.enforce(policy, policy);
      case "notification-only":
        this.ports.peer.notify("housekeeping", "featureSets/update", updateParams(policy));
        return this.enforce(policy, policy);
      case "refused":
        this.ports.failed(receipt.reason, receipt.fallback === "close");
        return this.enforce(mcpOnly(policy), mcpOnly(policy));
      case "none":
        this.ports.failed(receipt.reason, false);
        return this.enforce(this.live ?? mcpOnly(policy), policy);
    }
  }

  private reportChange(): void {
    const { beforeChange, live } = this;
    this.beforeChange = undefined;
    const impacts = beforeChange && live && !this.stopped ? impactsOf(beforeChange, live) : [];
    if (impacts.length > 0) this.ports.manifestChanged(impacts);
  }

  private enforce(policy: Policy, deliveries: Policy): void {
    const before = this.live;
    if (this.stopped || isDeepStrictEqual(policy, before)) return;
    this.live = policy;
    this.ports.report.granted(policy);
    if (before) return this.ports.changed(policy);
    this.ports.ended(policy, deliveries);
    this.fetchManifest();
  }

  private fetchManifest(): void {
    const { offer } = this;
    if (!this.manifestStale || this.fetching || this.stopped || !this.live || !offer?.manifest) return;
    this.manifestStale = false;
    this.fetching = true;
    const { peer, clock, report } = this.ports;
    peer.request("housekeeping", "mcpl/manifest", {}, this.ports.settings().requestTimeoutMs, (reply) => {
      if (this.stopped) return;
      this.cancelPause = clock.after(MANIFEST_FETCH_GAP_MS, () => {
        this.fetching = false;
        this.fetchManifest();
      });
      if (reply.kind !== "result" || !isObject(reply.result)) return report.manifestUnread();
      this.decide({ tools: offer.tools, manifest: readManifest(reply.result, this.ports.settings().strict) });
    });
  }
}
