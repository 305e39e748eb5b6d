import { expect, test } from "vitest";
import { Redactor } from "../../reach/redactor.js";
import { secretsOf } from "../../reach/secrets.js";
import { LONG } from "../../util/long-text.js";
import { inOneGo } from "../../util/steps.js";
import { listen, nodeEndpoint, watchLink } from "./harness.js";
import { sharedRig, RpcError } from "../rig/index.js";

const TOKEN = "correct-horse/battery&staple";
const UNNAMED = "zq81Lk20dmP4x7Tt";
const PLAIN = {
  NODE_ENV: "production",
  DATA: "/srv/chat/data2027",
  HOME_CHANNEL: "general-chat-2027",
  GUILD: "1311223344556677889",
  MODEL: "text-embedding-3-small",
  USE_AUTH: "true",
  AUTHOR: "Noor Haddad",
  MCPL_AUTHORS_ALLOW: "@noor_haddad_99",
  MAX_TOKENS: "100000",
  TOKEN_FILE: "/run/token-of-2027",
};

const { rig, gateway, server } = await sharedRig({
  channels: [{ id: "ops", initiallyOpen: true }],
  tools: [{ name: "run" }],
  config: {
    env: { BOT_TOKEN: TOKEN, ACME: UNNAMED, OTHER: "loose-lips-sink", DB_PASSWORD: "postgres", ...PLAIN },
  },
});
const text = (words) => ({ content: [{ type: "text", text: words }] });

test("a server's secrets are in no result, error, message or stored record", async () => {
  const leak = `${TOKEN} ${encodeURIComponent(TOKEN)} ${UNNAMED}`;
  const clean = "[redacted] [redacted] [redacted]";
  server.once("tools/call", () => ({ ...text(leak), structuredContent: { [TOKEN]: [leak] } }));
  expect((await gateway.call("acme__run")).data.result).toEqual({
    ...text(clean),
    structuredContent: { "[redacted]": [clean] },
  });
  server.once("channels/publish", () => Promise.reject(new RpcError(-32603, leak)));
  expect((await gateway.call("channel_publish", { channelId: "ops", content: "hi" })).text).toContain(clean);

  const messages = [{ channelId: "ops", messageId: "m1", author: { id: "u", name: leak }, ...text(leak) }];
  // As Go and PHP write them.
  const escaped = JSON.stringify({ jsonrpc: "2.0", method: "channels/incoming", params: { messages } })
    .replaceAll("&", "\\u0026")
    .replaceAll("/", "\\/");
  server.writeLine(escaped);
  await expect.poll(() => gateway.heard("ops")).toContain(clean);

  const keys = await rig.store().keys("mcpl:*");
  await rig.store().config("SET", "rdbcompression", "no");
  const stored = (await Promise.all(keys.map((key) => rig.store().dumpBuffer(key)))).join();
  const admin = JSON.stringify((await gateway.admin.get("/admin/servers")).body);
  expect(stored).toContain(clean);
  expect(stored + admin + gateway.output.join()).not.toMatch(/battery|zq81/);
});

test("settings that are plainly no secret stay, in errors too", async () => {
  const words = Object.values(PLAIN).join(" ");
  server.once("tools/call", () => ({ ...text(words), isError: true }));
  expect((await gateway.call("acme__run")).data.result.content).toEqual(text(words).content);
});

test("a value that reads like ordinary words stays in other text, but not in errors", async () => {
  const words = "postgres loose-lips-sink";
  server.once("tools/call", () => text(words));
  expect((await gateway.call("acme__run")).data.result).toEqual(text(words));
  server.once("tools/call", () => ({ ...text(words), isError: true }));
  expect((await gateway.call("acme__run")).data.result.content[0].text).toBe("[redacted] [redacted]");
  server.once("channels/publish", () => ({ delivered: false, reason: words }));
  expect((await gateway.call("channel_publish", { channelId: "ops", content: "so" })).text).toContain(
    "[redacted] [redacted]",
  );
});

test("a child that prints its arguments and dies shows none of their secrets, and its last words are the reason", async () => {
  const script = "console.error(process.argv.slice(1).join(' ')); process.exitCode = 1";
  const args = [
    "--header",
    "Authorization: Bearer opensesame",
    "https://example.invalid/mcp/Hk29sLq0Pz81mNb4Vc7x",
    "at:filled-in-value",
  ];
  const { link, reach } = watchLink(nodeEndpoint(["-e", script, "--", ...args]), {
    reconnect: false,
    filledValues: ["filled-in-value"],
  });
  link.connect();
  await reach("gone");
  const printed = "--header Authorization: [redacted] https://example.invalid/mcp/[redacted] at:[redacted]";
  expect(link.stderrTail).toEqual([printed]);
  expect(link.status.lastError).toBe(`it exited with code 1: ${printed}`);
});

test("a socket's token, headers and query are redacted in its answers", async () => {
  const { endpoint, wire: wireOf } = await listen("websocket");
  const basic = Buffer.from("ada:pass-word-1").toString("base64");
  const { link, up } = watchLink({
    ...endpoint,
    url: `${endpoint.url}?sig=a1b2c3d4&room=lobby`,
    token: "the-token",
    headers: { authorization: `Basic ${basic}` },
  });
  link.connect();
  const wire = await wireOf();
  await wire.greet();
  await wire.accept();
  const reply = (await up()).request("about", {});
  await wire.answer("about", ["a1b2c3d4", "lobby", "the-token", basic, "pass-word-1"]);
  expect((await reply).result).toEqual(["[redacted]", "lobby", "[redacted]", "[redacted]", "[redacted]"]);
});

test.each([
  [["--token=user:s3cret-value"], {}],
  [["--header=X-Api-Key: s3cret-value"], {}],
  [["--password", "s3cret-value"], {}],
  [["API_KEY=s3cret-value"], {}],
  [["s3cret-valueQ81Lk20dmP4x7TtAb9"], {}],
  [[], { API_KEY_ADMIN: "s3cret-value" }],
  [[], { HEADERS: '{"Authorization": "Bearer s3cret-value"}' }],
  [[], { DATABASE_URL: "postgres://ada:s3cret-value@db/x" }],
  [[], { COOKIE: "a=1; sid=s3cret-value" }],
])("the secret in %j and %j is found", (args, env) => {
  const redactor = new Redactor(secretsOf({ endpoint: nodeEndpoint(args, env) }));
  const message = { result: [...args, ...Object.values(env)] };
  expect(JSON.stringify(redactor.message(message, JSON.stringify(message)))).not.toContain("s3cret");
});

test.each([
  ["JIRA_PROJECT_KEY", "PLATFORM", "PLATFORM-123"],
  ["TOKEN_LIMIT", "100000", "1311000001445566778"],
  ["SESSION_TIMEOUT", "3600000", "36000001"],
  ["AUTH_URL", "https://login.example.com", "see https://login.example.com/help"],
  ["AUTH_USER", "noor_haddad", "noor_haddad"],
  ["KUBE_CONTEXT", "prod-cluster-01", "prod-cluster-01 is down"],
  ["POSTGRES_DB", "analytics2027", "analytics2027"],
])("%s=%s changes no text and no id", (name, value, words) => {
  const redactor = new Redactor(secretsOf({ endpoint: nodeEndpoint([], { [name]: value }) }));
  const message = { params: { messageId: words, text: words } };
  expect(redactor.message(message, JSON.stringify(message))).toEqual(message);
});

test("a value that only looks like a secret stays in ids, however their keys are spelt", () => {
  const redactor = new Redactor(secretsOf({ endpoint: nodeEndpoint([], { ACME: UNNAMED }) }));
  const message = { result: { pageId: UNNAMED, page_id: UNNAMED, parent_ids: [UNNAMED] } };
  expect(redactor.message(message, JSON.stringify(message))).toEqual(message);
});

function redacted(env: Record<string, string>, result: unknown) {
  const message = { result };
  return new Redactor(secretsOf({ endpoint: nodeEndpoint([], env) })).message(
    message,
    JSON.stringify(message),
  ).result as any;
}
const SHORT = { DB_PASS: "swordfish" };
const base64 = (bytes: string) => Buffer.from(bytes, "latin1").toString("base64");

test.each([
  "DB_PASS=swordfish",
  '{\n  "DB_PASS": "swordfish"\n}',
  JSON.stringify(JSON.stringify({ dbPassword: "swordfish" })),
  "psql --password swordfish -h db",
  "postgres://ada:swordfish@db/x",
  "Authorization: Bearer swordfish",
  "<password>swordfish</password>",
  "The password is `swordfish`.",
  { env: { DB_PASS: "swordfish" } },
  { env: [{ name: "DB_PASS", value: "swordfish" }] },
  { args: ["--password", "swordfish"] },
])("a one-word secret is taken out of %j", (said) => {
  expect(JSON.stringify(redacted(SHORT, said))).toBe(JSON.stringify(said).replace("swordfish", "[redacted]"));
});

test.each([
  "swordfish",
  "Today's special: swordfish. Mail swordfish@example.org for the password.",
  "password: swordfishes",
  { dish: "swordfish", required: ["password", "swordfish"], tokenId: "swordfish" },
  { data: base64("We had swordfish for dinner.") },
])("a one-word secret stays in %j", (said) => {
  expect(redacted(SHORT, said)).toEqual(said);
});

test.each([TOKEN, UNNAMED, "swordfish", "x7K", "pä?>~ß-wörd??>>"])(
  "%s is taken out of a Basic header, whatever the length of the user's name",
  (secret) => {
    for (const user of ["", "a", "ab", "abc"])
      for (const encoding of ["base64", "base64url"] as const) {
        const header = `Basic ${Buffer.from(`${user}:${secret}`).toString(encoding)}, then`;
        const env = { [secret === UNNAMED ? "ACME" : "PASSWORD"]: secret };
        expect(redacted(env, { header })).toEqual({ header: "Basic [redacted], then" });
      }
  },
);

test("a file loses the bytes of a secret, and no other", () => {
  for (const padding of [0, 1, 2, 3, 70, 71, 72, 300, 301, 302]) {
    const filler = "\xff\xfe\0".repeat(101).slice(0, padding);
    const file = `${filler}${TOKEN}${TOKEN}${filler}\nDB_PASS=swordfish\n${filler}${TOKEN}${filler}`;
    const clean = file.replaceAll(TOKEN, "*".repeat(TOKEN.length)).replace("swordfish", "*********");
    expect(redacted({ ...SHORT, TOKEN }, { blob: base64(file) })).toEqual({ blob: base64(clean) });
  }
});

test("a secret is found where two steps of a large frame meet", () => {
  const redactor = new Redactor([{ name: "token", value: UNNAMED, kind: "named" }]);
  const message = { result: [" ".repeat(LONG - 20) + UNNAMED] };
  const redacted = inOneGo(redactor.largeMessage(message, Buffer.from(JSON.stringify(message))));
  expect(JSON.stringify(redacted).replaceAll(" ", "")).toBe('{"result":["[redacted]"]}');
});
