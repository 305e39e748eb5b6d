import {
  ApplicationFlags,
  GatewayCloseCodes,
  RESTJSONErrorCodes as Code,
  type APIApplication,
  type APIGatewayBotInfo,
  type APIMessage,
} from "discord-api-types/v10";
import { inviteLink } from "../../../connectors/discord/application.js";
import { Allowance, RESET, SocketServer, SocketStage } from "../socket-server.js";
import type { BotPost, PostFault, Said, Saying, Stage } from "../stage.js";
import { Gateway } from "./gateway.js";
import { fail, Failure, LONGEST_TEXT, Rest, type Call, type Route } from "./rest.js";
import { BOT, isThread, PEOPLE, ROLES, World } from "./world.js";

const TOKEN = "stage.discord.token";
const REQUESTS_PER_WINDOW = 5;
const FENCE = /```[\w+#.-]*\n([^]*?)\n```/g;

type Answer = Response | typeof RESET;
/** Meets one request in Discord's place. `carryOut` does what Discord would have, and gives its answer. */
type Script = (carryOut: () => Response) => Answer;

function limited(seconds: number, headers: Record<string, string> = {}) {
  const body = { message: "You are being rate limited.", retry_after: seconds, global: false };
  return Response.json(body, {
    status: 429,
    headers: { ...headers, "retry-after": String(Math.ceil(seconds)) },
  });
}

const FAULTS: Record<PostFault, Script> = {
  "429": () => limited(1, { "x-ratelimit-scope": "shared" }),
  refuse: () =>
    Response.json({ code: Code.MissingPermissions, message: "Missing Permissions" }, { status: 403 }),
  reset: (carryOut) => (carryOut(), RESET),
  "500": (carryOut) => (
    carryOut(),
    Response.json({ code: 0, message: "500: Internal Server Error" }, { status: 500 })
  ),
};

/** Discord on loopback, with a bot that was added by our invite link. A route's five requests last 50 ms, not 5 s. */
export class DiscordStage extends SocketStage implements Stage {
  readonly name = "discord";
  readonly authorIds = { friend: PEOPLE.friend.id, stranger: PEOPLE.stranger.id };
  readonly longestText = LONGEST_TEXT;
  readonly broadcasts = ["@everyone", "@here", `<@&${ROLES.staff}>`];
  readonly has = { history: true, typing: true, replies: true };
  readonly postFaults: PostFault[] = ["429", "reset", "500", "refuse"];

  readonly application: Pick<APIApplication, "id" | "bot_public" | "flags" | "owner" | "team"> = {
    id: BOT.id,
    bot_public: true,
    flags: ApplicationFlags.GatewayMessageContentLimited,
    owner: PEOPLE.friend,
    team: null,
  };
  readonly server = new SocketServer(
    (request) => this.#answer(request),
    (socket, url) => this.gateway.accept(socket, url),
  );
  readonly gateway: Gateway = new Gateway({
    accepts: (token) => token === TOKEN && !this.#revoked,
    hasContentIntent: () => (this.application.flags & ApplicationFlags.GatewayMessageContentLimited) !== 0,
    resumeUrl: () => `${this.server.socketUrl}/resume`,
    guild: () => this.world.guildCreate(),
  });
  readonly world = new World(
    BigInt(new URL(inviteLink(this.application as APIApplication)).searchParams.get("permissions")!),
    (intent, dispatch) => this.gateway.send(intent, dispatch),
  );
  readonly rest = new Rest(this.world, () => this.server.url);
  readonly groupId = this.world.addChannel("ops");

  readonly #routes: Record<string, Route> = {
    ...this.rest.routes,
    "GET /applications/@me": () => this.application,
    "GET /gateway/bot": (): APIGatewayBotInfo => ({
      url: this.server.socketUrl,
      shards: 1,
      session_start_limit: {
        total: 1000,
        remaining: this.gateway.loginsLeft,
        reset_after: 3_600_000,
        max_concurrency: 1,
      },
    }),
  };
  readonly #allowance = new Allowance(50);
  readonly #scripts = new Map<string, (Script | undefined)[]>();
  #revoked = false;

  get settings() {
    return { token: TOKEN, apiUrl: `${this.server.url}/api` };
  }

  /** The next requests to a route, such as `GET /channels/*`, meet these in turn. */
  script(route: string, ...scripts: (Script | undefined)[]) {
    this.#scripts.set(route, scripts);
  }

  async say({ from = "friend", in: where, text, mention, threadId, replyTo, file }: Saying): Promise<Said> {
    const chatId = where === "dm" ? this.world.dmWith(PEOPLE[from]).id : this.groupId;
    const channel_id = threadId ?? chatId;
    const { id } = this.world.post(channel_id, PEOPLE[from], (mention ? `<@${BOT.id}> ` : "") + text, {
      message_reference: replyTo ? { channel_id, message_id: replyTo } : undefined,
      attachments: file ? [this.rest.attach(file.name, file.mimeType, file.data)] : [],
    });
    return { chatId, id };
  }

  async startThread() {
    return this.world.addThread(this.groupId);
  }

  async edit(said: Said, text: string) {
    this.world.edit(this.message(said), text);
  }

  async delete(said: Said) {
    this.world.delete(this.message(said));
  }

  async react(said: Said, name: string, isAdded = true) {
    this.world.react(this.message(said), PEOPLE.friend, { id: null, name }, isAdded);
  }

  message({ id }: Pick<Said, "id">): APIMessage {
    return this.#messages().find((message) => message.id === id)!;
  }

  posts(): BotPost[] {
    const own = this.#messages().filter(({ author }) => author === BOT);
    return own.map(({ id, channel_id, content, attachments: [file], mention_everyone, mention_roles }) => {
      const channel = this.world.channels.get(channel_id)!;
      const prose = content.replace(FENCE, "");
      return {
        ...(isThread(channel)
          ? { chatId: channel.parent_id!, threadId: channel_id }
          : { chatId: channel_id }),
        id,
        text: content,
        bold: [...prose.matchAll(/(?<!\\)\*\*(.+?)\*\*|^#{1,3} (.+)/gm)].map(
          ([, bold, heading]) => bold ?? heading!,
        ),
        codeBlocks: [...content.matchAll(FENCE)].map(([, code]) => code!),
        notifiesAll: mention_everyone || mention_roles.length > 0,
        file: file && { name: file.filename, data: this.rest.files.get(file.id)! },
      };
    });
  }

  reactionsOn({ id }: Said): string[] {
    return [...(this.world.ownReactions.get(id) ?? [])];
  }

  typingCount() {
    return this.rest.typingCount;
  }

  downloadCount() {
    return this.server.requests.filter(({ path }) => path.startsWith("/attachments/")).length;
  }

  failPosts(...faults: (PostFault | undefined)[]) {
    this.script("POST /channels/*/messages", ...faults.map((fault) => fault && FAULTS[fault]));
  }

  async setRevoked(revoked: boolean) {
    this.#revoked = revoked;
    if (revoked) this.gateway.endSessions(GatewayCloseCodes.AuthenticationFailed);
  }

  /** Oldest first. */
  #messages(): APIMessage[] {
    const all = [...this.world.channels.keys()].flatMap((id) => this.world.messagesIn(id));
    return all.sort((a, b) => a.id.localeCompare(b.id));
  }

  async #answer(request: Request): Promise<Answer> {
    const { pathname, searchParams: query } = new URL(request.url);
    const file = this.rest.files.get(pathname.replace("/attachments/", ""));
    if (file && query.has("hm")) return new Response(new Uint8Array(file));

    const asked = `${request.method} ${pathname.replace(/^\/api\/v10\//, "/").replaceAll("%40", "@")}`;
    const match = (route: string) => new RegExp(`^${route.replaceAll("*", "([^/]+)")}$`).exec(asked);
    const route = Object.keys(this.#routes).find(match);
    if (!route) return Response.json({ code: 0, message: "404: Not Found" }, { status: 404 });
    const call: Call = {
      ids: match(route)!.slice(1).map(decodeURIComponent),
      query,
      ...(await bodyOf(request)),
    };

    const { remaining, resetsInMs } = this.#allowance.spend(`${route} ${call.ids[0]}`, REQUESTS_PER_WINDOW);
    const headers = {
      "x-ratelimit-bucket": btoa(route),
      "x-ratelimit-limit": String(REQUESTS_PER_WINDOW),
      "x-ratelimit-remaining": String(Math.max(remaining, 0)),
      "x-ratelimit-reset-after": (resetsInMs / 1000).toFixed(3),
    };
    if (remaining < 0) return limited(resetsInMs / 1000, headers);
    const carryOut = () => {
      try {
        if (request.headers.get("authorization") !== `Bot ${TOKEN}` || this.#revoked)
          fail(401, 0, "401: Unauthorized");
        const result = this.#routes[route]!(call);
        return result ? Response.json(result, { headers }) : new Response(null, { status: 204, headers });
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        return Response.json({ code: error.code, message: error.message }, { status: error.status, headers });
      }
    };
    return this.#scripts.get(route)?.shift()?.(carryOut) ?? carryOut();
  }
}

async function bodyOf(request: Request): Promise<Pick<Call, "body" | "files">> {
  if (!request.headers.get("content-type")?.startsWith("multipart/form-data")) {
    return { body: JSON.parse((await request.text()) || "{}"), files: [] };
  }
  const form = await request.formData();
  const files: Call["files"] = [];
  for (const [key, part] of form) {
    if (typeof part === "string" || !/^files\[\d\]$/.test(key)) continue;
    files.push({ name: part.name, type: part.type, data: Buffer.from(await part.arrayBuffer()) });
  }
  return { body: JSON.parse((form.get("payload_json") as string | null) ?? "{}"), files };
}

export async function startStage(): Promise<DiscordStage> {
  const stage = new DiscordStage();
  await stage.server.listen();
  return stage;
}
