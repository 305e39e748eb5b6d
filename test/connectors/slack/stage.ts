import type { RichTextBlock, RichTextElement } from "@slack/types";
import { manifest } from "../../../connectors/slack/manifest.js";
import { Allowance, RESET, SocketServer, SocketStage } from "../socket-server.js";
import type { BotPost, PostFault, Said, Saying, Stage } from "../stage.js";
import { SocketMode } from "./socket-mode.js";
import { EMOJI, fail, Failure, LONGEST_TEXT, PER_MINUTE, WebApi, type Args } from "./web-api.js";
import { BOT, PEOPLE, Workspace, type Stored } from "./workspace.js";

const TOKEN = "xoxb-stage-bot-token";
const APP_TOKEN = "xapp-stage-app-token";
const POSTING = ["chat.postMessage", "files.completeUploadExternal"];
const SIGN_IN_PAGE = () => new Response("<html>Sign in</html>", { headers: { "content-type": "text/html" } });

type Answer = Response | typeof RESET;
/** Meets one call in Slack's place. `carryOut` does what Slack would have, and gives its answer. */
type Script = (carryOut: () => Response, args: Args) => Answer;

const limited = () =>
  Response.json({ ok: false, error: "ratelimited" }, { status: 429, headers: { "retry-after": "1" } });

const FAULTS: Record<PostFault, Script> = {
  "429": limited,
  refuse: () => Response.json({ ok: false, error: "restricted_action" }),
  reset: (carryOut) => (carryOut(), RESET),
  "500": (carryOut) => (carryOut(), new Response("Internal Server Error", { status: 500 })),
};

/** Slack on loopback, with an app made from our manifest. A minute's rate limit lasts a second. */
export class SlackStage extends SocketStage implements Stage {
  readonly name = "slack";
  readonly authorIds = PEOPLE;
  readonly longestText = LONGEST_TEXT;
  readonly broadcasts = ["@channel", "@here", "@everyone", "<!channel>", "<!here|here>", "<!subteam^S0ALL>"];
  readonly has = { history: true, typing: false, replies: true };
  readonly postFaults: PostFault[] = ["429", "reset", "500", "refuse"];

  readonly socketMode = new SocketMode();
  readonly server = new SocketServer(
    (request) => this.#answer(request),
    (socket, url) => this.socketMode.accept(socket, url),
  );
  readonly workspace = new Workspace((subscription, event) => {
    const subscribed: string[] = manifest.settings.event_subscriptions.bot_events;
    if (subscribed.includes(subscription)) this.socketMode.send(event);
  });
  readonly api = new WebApi(this.workspace, () => this.server.url);
  readonly groupId = this.workspace.addChannel("ops");

  readonly #allowance = new Allowance(1000);
  readonly #scripts = new Map<string, Script[]>();
  #postFaults: (PostFault | undefined)[] = [];
  #revoked = false;

  constructor() {
    super();
    this.api.scopes = [...manifest.oauth_config.scopes.bot];
  }

  get settings() {
    return { token: TOKEN, appToken: APP_TOKEN, apiUrl: `${this.server.url}/api/` };
  }

  /** The next calls of a method meet these in turn. */
  script(method: string, ...scripts: Script[]) {
    this.#scripts.set(method, scripts);
  }

  callsOf(method: string): number {
    return this.server.requests.filter(({ path }) => path === `/api/${method}`).length;
  }

  async say({ from = "friend", in: where, text, mention, threadId, replyTo, file }: Saying): Promise<Said> {
    const user = PEOPLE[from];
    const chatId = where === "dm" ? this.workspace.dmWith(user) : this.groupId;
    const { ts } = this.workspace.post(chatId, {
      user,
      text: (mention ? `<@${BOT.user}> ` : "") + escape(text),
      thread_ts: threadId ?? replyTo,
      ...(file && {
        subtype: "file_share",
        files: [this.api.addFile(file.name, file.mimeType, file.data.length, file.data)],
      }),
    });
    return { chatId, id: ts };
  }

  async startThread() {
    return (await this.say({ in: "group", text: "A thread" })).id;
  }

  async edit({ chatId, id }: Said, text: string) {
    this.workspace.edit(chatId, id, { text: escape(text) });
  }

  async delete({ chatId, id }: Said) {
    this.workspace.delete(chatId, id);
  }

  async react({ chatId, id }: Said, _emoji?: string, isAdded = true) {
    this.workspace.react(chatId, id, PEOPLE.friend, "+1", isAdded);
  }

  posts(): BotPost[] {
    return [...this.workspace.conversations.keys()]
      .flatMap((chatId) => this.workspace.messagesIn(chatId).map((message) => ({ chatId, message })))
      .filter(({ message }) => message.user === BOT.user)
      .sort((a, b) => Number(a.message.ts) - Number(b.message.ts))
      .map(({ chatId, message }) => this.#shown(chatId, message));
  }

  reactionsOn({ chatId, id }: Said): string[] {
    const reactions = this.workspace.find(chatId, id)?.reactions ?? [];
    return reactions
      .filter(({ users }) => users?.includes(BOT.user))
      .map(({ name = "" }) => EMOJI.get(name) ?? name);
  }

  typingCount() {
    return this.api.statuses.filter(({ status }) => status).length;
  }

  downloadCount() {
    return this.server.requests.filter(({ path }) => path.startsWith("/files-pri/")).length;
  }

  acknowledged({ id }: Said) {
    return this.socketMode.deliveries.some(
      ({ event, acknowledged }) => acknowledged && "ts" in event && event.ts === id,
    );
  }

  failPosts(...faults: (PostFault | undefined)[]) {
    this.#postFaults = faults;
  }

  /** The socket is the app token's, and stays open. */
  async setRevoked(revoked: boolean) {
    this.#revoked = revoked;
    if (revoked) this.workspace.send({ type: "tokens_revoked", tokens: { bot: [BOT.user] } });
  }

  #shown(chatId: string, { ts, thread_ts, text = "", blocks = [], files = [] }: Stored): BotPost {
    const parts = (blocks as RichTextBlock[]).flatMap((block) => block.elements);
    const leaves = parts.flatMap((part): RichTextElement[] =>
      part.type === "rich_text_list" ? part.elements.flatMap((item) => item.elements) : part.elements,
    );
    const textOf = (leaf: RichTextElement) => ("text" in leaf ? (leaf.text ?? "") : "");
    const upload = this.api.uploads.get(files[0]?.id ?? "");
    return {
      chatId,
      id: ts,
      threadId: thread_ts === ts ? undefined : thread_ts,
      text,
      bold: leaves.filter((leaf) => "style" in leaf && leaf.style?.bold).map(textOf),
      codeBlocks: parts.flatMap((part) =>
        part.type === "rich_text_preformatted" ? [part.elements.map(textOf).join("")] : [],
      ),
      notifiesAll:
        text.includes("<!") || leaves.some(({ type }) => type === "broadcast" || type === "usergroup"),
      file: upload && { name: upload.file.name!, data: upload.data! },
    };
  }

  async #answer(request: Request): Promise<Answer> {
    const [, area, name = ""] = new URL(request.url).pathname.split("/");
    const token = request.headers.get("authorization")?.replace(/^Bearer /, "");
    const upload = this.api.uploads.get(name);
    if (area === "api")
      return this.#call(name, token, Object.fromEntries(new URLSearchParams(await request.text())));
    if (area === "upload" && upload) {
      upload.data = Buffer.from(await request.arrayBuffer());
      return new Response(`OK - ${upload.data.length}`);
    }
    if (area !== "files-pri" || !upload?.data) return new Response(null, { status: 404 });
    if (token !== TOKEN || !this.api.scopes.includes("files:read")) return SIGN_IN_PAGE();
    return new Response(new Uint8Array(upload.data), { headers: { "content-type": upload.file.mimetype! } });
  }

  #call(method: string, token: string | undefined, args: Args): Answer {
    const bucket = method === "chat.postMessage" ? `${method} ${args.channel}` : method;
    if (this.#allowance.spend(bucket, PER_MINUTE[method] ?? 50).remaining < 0) return limited();
    const carryOut = () => {
      const headers = { "x-oauth-scopes": token === TOKEN ? this.api.scopes.join(",") : "connections:write" };
      try {
        return Response.json(this.#run(method, token, args), { headers });
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        return Response.json({ ok: false, error: error.error, needed: error.needed }, { headers });
      }
    };
    const fault = POSTING.includes(method) ? this.#postFaults.shift() : undefined;
    const answer =
      (fault ? FAULTS[fault] : this.#scripts.get(method)?.shift())?.(carryOut, args) ?? carryOut();
    // A file whose answer was lost is shared without anyone asking after it.
    if (fault) for (const upload of this.api.uploads.values()) upload.share?.();
    return answer;
  }

  #run(method: string, token: string | undefined, args: Args) {
    if (!token) fail("not_authed");
    if (token !== TOKEN && token !== APP_TOKEN) fail("invalid_auth");
    if (token === APP_TOKEN && method === "auth.test") return { ok: true, app_id: BOT.app_id };
    if ((token === APP_TOKEN) !== (method === "apps.connections.open")) fail("not_allowed_token_type");
    if (token === APP_TOKEN) {
      const url = `${this.server.socketUrl}/link/?ticket=${this.socketMode.issueTicket()}`;
      const messages = this.socketMode.isOn ? [] : ["[WARN] Socket Mode is not turned on."];
      return { ok: true, url, response_metadata: { messages } };
    }
    if (this.#revoked) fail("token_revoked");
    return (this.api.methods[method] ?? fail("unknown_method"))(args);
  }
}

const escape = (text: string) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export async function startStage(): Promise<SlackStage> {
  const stage = new SlackStage();
  await stage.server.listen();
  return stage;
}
