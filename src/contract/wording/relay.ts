export const RELAY_WORDING = {};
