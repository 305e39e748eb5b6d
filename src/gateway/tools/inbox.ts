export const INBOX_TOOLS = [] as const;
