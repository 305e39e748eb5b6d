const byId = (id) => document.getElementById(id);

let channels = [];
let channelId = "chat:general";
let threadId;
let pid;
let lostAtMs;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function showStatus(text, isBad = false) {
  Object.assign(byId("status"), { textContent: text, className: isBad ? "bad" : "" });
}

function writeTo(channel, thread) {
  channelId = channel;
  threadId = thread;
  render();
  byId("text").focus();
}

function channelButton({ id, label, open }) {
  const state = element("small", { className: open ? "open" : "" }, open ? "open" : "closed");
  return element("button", { ariaPressed: id === channelId, onclick: () => writeTo(id) }, `${label} `, state);
}

function messageItem(message) {
  const root = message.threadId ?? message.id;
  return element(
    "li",
    { className: message.threadId ? "reply" : "" },
    element("b", { className: message.author.id === "agent" ? "agent" : "" }, message.author.name),
    element("time", {}, new Date(message.at).toLocaleTimeString()),
    element("button", { onclick: () => writeTo(channelId, root) }, "reply"),
    element("p", {}, message.text),
    message.reaction ?? "",
  );
}

function hintFor({ open, typing }) {
  if (typing) return "The agent is typing…";
  return open ? "Open: the agent gets every message." : "Closed: the agent gets only messages with @agent.";
}

function render() {
  const channel = channels.find(({ id }) => id === channelId);
  const threads = new Map();
  for (const message of channel.messages) {
    const root = message.threadId ?? message.id;
    threads.set(root, [...(threads.get(root) ?? []), message]);
  }
  byId("channels").replaceChildren(...channels.map(channelButton));
  byId("messages").replaceChildren(...[...threads.values()].flat().map(messageItem));
  byId("messages").scrollTop = byId("messages").scrollHeight;
  byId("hint").textContent = hintFor(channel);
  byId("thread").hidden = threadId === undefined;
}

/** Resolves to whether the server took it. */
async function post(path, body) {
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
    if (!response.ok) showStatus((await response.json()).refused, true);
    return response.ok;
  } catch {
    showStatus("The server didn't answer. Try again when it is back.", true);
    return false;
  }
}

function watch() {
  const view = new EventSource("view");
  view.onmessage = ({ data }) => {
    const before = pid;
    ({ channels, pid } = JSON.parse(data));
    if (before === undefined) showStatus(`Running as process ${pid}.`);
    else if (lostAtMs)
      showStatus(`Back after ${((Date.now() - lostAtMs) / 1000).toFixed(1)} s as process ${pid}.`);
    lostAtMs = undefined;
    render();
  };
  view.onerror = () => {
    lostAtMs ??= Date.now();
    showStatus("The server is dead. Waiting for the gateway to start it again…", true);
    // Some browsers give up by themselves after a refused connection.
    view.close();
    setTimeout(watch, 200);
  };
}

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  if (await post("messages", { channelId, threadId, text: byId("text").value })) byId("text").value = "";
};
byId("thread").onclick = () => writeTo(channelId);
byId("crash").onclick = () => post("crash", {});
watch();
