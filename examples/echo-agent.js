// Repeats what is said to it. With the demo running: MCPL_TOKEN=<the agent's token> node examples/echo-agent.js
import { GatewayClient } from "mcpl-gateway/client";

const gateway = new GatewayClient({ url: process.env.MCPL_URL, token: process.env.MCPL_TOKEN });

for await (const event of gateway.events()) {
  if (event.type !== "message" || !event.wake) {
    await gateway.ack(event.id);
    continue;
  }
  // Kept to one line, since a line that starts with ">>" would send the rest to another channel.
  const texts = event.content.map(({ text }) => text).filter((text) => typeof text === "string");
  const heard = texts.join(" ").replace(/\s+/g, " ");
  const outcome = await gateway.speak({
    text: `You said: ${heard}`,
    replyTo: event.id,
    ack: event.id, // Recorded with the words, so a crash can't cause a second answer.
    whenDown: "queue",
  });
  console.log(outcome.text);
}
console.log("Another copy of this agent has taken over.");
