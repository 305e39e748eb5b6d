export type KeyType = "hash" | "zset" | "stream" | "list";

interface Command {
  type: KeyType;
  name: string;
  key: string;
  args: string[];
}

// What a command costs to encode and run, in characters of an argument.
const COMMAND_WEIGHT = 1000;

/** Writes that land together or not at all. Rooms fill one through their tables. */
export class Batch {
  readonly commands: Command[] = [];
  /** Roughly how much work it is to commit. */
  weight = 0;
  readonly #effects: ((landed: boolean) => void)[] = [];

  /** `certain`: it is retried until it lands, so memory may run ahead of the store. */
  constructor(readonly certain: boolean) {}

  /** A command that can't fail on a key of this type, with at most a few thousand arguments. */
  command(type: KeyType, name: string, key: string, ...args: string[]): void {
    this.commands.push({ type, name, key, args });
    this.weight += COMMAND_WEIGHT;
    for (const arg of args) this.weight += arg.length;
  }

  /** Runs once the batch's fate is known, before a caller who was told of it resumes. */
  whenOver(effect: (landed: boolean) => void): void {
    this.#effects.push(effect);
  }

  end(landed: boolean): void {
    for (const effect of this.#effects) effect(landed);
  }
}

const VARIADIC = new Set(["HSET", "HDEL", "ZADD", "ZREM"]);
// Lua's unpack takes about 8,000 values.
const MOST_MERGED_ARGS = 2000;

/** The commit script's keys and arguments, with neighbouring writes to one key made one command. */
export function encodeBatches(batches: Batch[], firstKeyIndex: number): { keys: string[]; args: string[] } {
  const byKey = new Map<string, Command[]>();
  for (const batch of batches) {
    for (const command of batch.commands) {
      let commands = byKey.get(command.key);
      if (!commands) byKey.set(command.key, (commands = []));
      const last = commands.at(-1);
      if (last?.name === command.name && VARIADIC.has(last.name) && last.args.length < MOST_MERGED_ARGS) {
        last.args.push(...command.args);
      } else {
        commands.push({ ...command, args: command.args.slice() });
      }
    }
  }
  const perKey = [...byKey.values()];
  const args: string[] = perKey.map((commands) => commands[0]?.type ?? "");
  perKey.forEach((commands, index) => {
    const keyIndex = `${firstKeyIndex + index}`;
    for (const command of commands)
      args.push(command.name, keyIndex, `${command.args.length}`, ...command.args);
  });
  return { keys: [...byKey.keys()], args };
}
