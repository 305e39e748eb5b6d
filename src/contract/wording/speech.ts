export const SPEECH_WORDING = {};
