import { hash } from "node:crypto";

/** 132 bits of SHA-256. */
export const digest = (text: string): string => hash("sha256", text, "base64url").slice(0, 22);
