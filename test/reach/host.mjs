// A host that a test can kill: it connects to one server and prints that server's processes.
import { systemClock } from "../../util/clock.ts";
import { systemRandom } from "../../util/random.ts";
import { ManagedLink } from "../../reach/managed-link.ts";

const link = new ManagedLink(JSON.parse(process.argv[2]), {
  clock: systemClock,
  random: systemRandom,
  trace() {},
  mayAct: () => true,
});
link.on("up", (connection) => {
  void connection.request("about", {}).then((reply) => console.log(JSON.stringify(reply.result.pids)));
});
link.connect();
