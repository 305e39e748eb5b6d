// A stdio server that is only a pipe: the test speaks for it, through a socket.
import { connect } from "node:net";

const socket = connect(Number(process.argv[2]), "127.0.0.1");
process.stdin.pipe(socket).pipe(process.stdout);
socket.on("error", () => process.exit(3));
socket.on("end", () => process.stdout.write("", () => process.exit(3)));
