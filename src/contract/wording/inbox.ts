export const INBOX_WORDING = {};
