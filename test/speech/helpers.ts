import { expect } from "vitest";
import { until, type Api, type Connector } from "../rig/index.js";

export const PUBLISH = "channels/publish";

export const exact = (id: string) => ({ id, capabilities: { publish: { target: "exact" } } });
export const alreadyOpen = (id: string) => ({ id, initiallyOpen: true });

/** Picks a publish by its words. */
export const saying = (text: string) => (params: any) => params.content[0].text === text;

export const publish = (api: Api, channelId: string, content: unknown, more: object = {}) =>
  api.call("channel_publish", { channelId, content, ...more });

export const queue = async (api: Api, channelId: string, content: string, more: object = {}) => {
  const answer = await publish(api, channelId, content, { whenDown: "queue", ...more });
  expect(answer).toMatchObject({ ok: true, code: "queued", effect: "recorded", next: "wait" });
  return answer.data.requestId as string;
};

export const stateOf = async (api: Api, requestId: string) =>
  (await api.get(`/v1/posts/${encodeURIComponent(requestId)}`)).body.state;

export const reaches = (api: Api, requestId: string, state: string) =>
  expect.poll(() => stateOf(api, requestId)).toBe(state);

export const noticesOf = async (api: Api, requestId: string) =>
  (await api.events()).filter((event) => event.type === "notice" && event.data?.requestId === requestId);

export const noticeOf = (api: Api, requestId: string) =>
  until(`a notice about ${requestId}`, async () => (await noticesOf(api, requestId)).at(-1));

export const draftsOf = async (api: Api) => (await api.call("drafts", { action: "list" })).data.drafts;

export const resend = (api: Api, draftId: string, more: object = {}) =>
  api.call("drafts", { action: "resend", draftIds: [draftId], ...more });

/** Has someone mention the agent, and gives the event's id. */
export async function mentioned(api: Api, server: Connector, channelId: string, fields?: object) {
  const { messageId } = await server.mention(channelId, "are you there?", fields);
  const event = await until("the mention", async () =>
    (await api.events()).find((event) => event.messageId === messageId && event.channelId === channelId),
  );
  return event.id as string;
}
