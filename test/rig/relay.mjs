// The gateway's stdio child. It joins its stdio to the socket of a Connector in the test process.
import { connect } from "node:net";

const socket = connect(process.argv[2]);
socket.write(`${JSON.stringify({ pid: process.pid, env: process.env, cwd: process.cwd() })}\n`);
process.stdin.pipe(socket);
socket.pipe(process.stdout);
socket.on("error", () => {});
socket.on("close", () => process.stdout.write("", () => process.exit(1)));
process.stdout.on("error", () => process.exit(1));
