export const SPEECH_TOOLS = [] as const;
