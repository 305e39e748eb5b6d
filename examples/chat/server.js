// A small chat that is also an MCPL server: people type on its web page, and a host speaks to it on stdio.
import { Chat } from "./chat.js";
import { connect } from "./connector.js";
import { servePage } from "./web.js";

const chat = new Chat(process.env.CHAT_FILE ?? "chat.jsonl");
await servePage(chat, Number(process.env.CHAT_PORT ?? 7412));
connect(chat);
