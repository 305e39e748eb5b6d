export const RPC = {
  featureSetOff: -32001,
  capabilityDenied: -32002,
  featureSetUnknown: -32003,
  checkpointUnknown: -32005,
  channelForbidden: -32017,
  headerMismatch: -32020,
  versionRefused: -32022,
  channelUnknown: -32023,
  unavailable: -32030,
  tooLarge: -32031,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internal: -32603,
  parseError: -32700,
} as const;

/** Thrown by a handler to give the server this error as its answer. */
export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

export const invalidParams = (message: string) =>
  new RpcError(RPC.invalidParams, message, { refusal: "invalid" });

/** The server may send the same call again later. */
export const unavailable = (message: string) =>
  new RpcError(RPC.unavailable, message, { refusal: "unavailable", retryable: true });
