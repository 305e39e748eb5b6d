/** Where the store's rarer paths begin. The simulator lowers them, so that its small worlds take those paths too. */
export const THRESHOLDS = {
  /** So many lookups in a minute earn a state a filter of its names, and under a tenth of that loses it. */
  busyLookups: 1000,
  /** A longer value is stored in pieces of this size. Redis spends about 3 ms on one. */
  pieceChars: 256 << 10,
};

export type Thresholds = typeof THRESHOLDS;
