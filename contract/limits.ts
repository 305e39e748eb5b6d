import { MOST_JSON_DEPTH } from "../util/json.js";

const KIB = 1024;
const MIB = 1024 * KIB;
const HOUR_MS = 3_600_000;

export const LIMITS = {
  requestBodyBytes: 16 * MIB,
  /** Parsing and copying cost about 3 µs for each key and 1 µs for each short string, and can't be sliced. */
  requestBodyKeys: 20_000,
  requestBodyValues: 100_000,
  frameBytes: 64 * MIB,
  jsonDepth: MOST_JSON_DEPTH,
  channelsPerServer: 200_000,
  backscrollMessages: 500,
  pageSize: 1000,
  inboxEvents: 1_000_000,
  inboxBytes: 4096 * MIB,
  inboxDegradedShare: 0.8,
  heldInboundBytes: 256 * MIB,
  inlineMediaBytes: 256 * KIB,
  waitingPosts: 10_000,
  drafts: 10_000,
  /** Pieces of work that are running, or waiting for another attempt. */
  activeWork: 10_000,
  parkedWork: 10_000,
  /** How long a server's progress can keep one tool call alive. */
  toolCallMs: HOUR_MS,
  instructionsChars: 8000,
  reminders: 1000,
  reminderNoteChars: 2000,
  reminderAheadMs: 366 * 24 * HOUR_MS,
  dedupeMs: 24 * HOUR_MS,
  requestKeyMs: 24 * HOUR_MS,
  /** Of a post's words, how much its history keeps. */
  keptPostChars: 64 * KIB,
} as const;
