export const CAPABILITIES = [
  "tools",
  "pushEvents",
  "channels.register",
  "channels.lifecycle",
  "channels.publish",
  "channels.incoming",
  "channels.acknowledge",
  "channels.typing",
  "channels.streaming",
  "contextHooks.beforeInference.observe",
  "contextHooks.beforeInference.inject.system",
  "contextHooks.beforeInference.inject.beforeUser",
  "contextHooks.beforeInference.inject.afterUser",
  "inferenceLifecycle",
  "modelInfo",
  "inferenceRequest",
  "inferenceRequest.streaming",
] as const;

export type Capability = (typeof CAPABILITIES)[number];
export type Grant = ReadonlySet<Capability>;
