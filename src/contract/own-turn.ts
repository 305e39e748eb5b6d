let lastTurn: Promise<unknown> = Promise.resolve();

/** For work that blocks for milliseconds and comes many at once: each gets a turn of the event loop. */
export const ownTurn = (): Promise<unknown> => (lastTurn = lastTurn.then(() => new Promise(setImmediate)));
