import type { Levels } from "./level.js";

export type SpeechTrace = never;

export const SPEECH_LEVELS: Levels<SpeechTrace> = {};
