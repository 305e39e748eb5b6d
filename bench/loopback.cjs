// Preloaded into peers, some of which would listen on every interface.
const { Server } = require("node:net");

const listen = Object.getOwnPropertyDescriptor(Server.prototype, "listen").value;
Server.prototype.listen = function (address, ...rest) {
  const port = typeof address === "object" ? address.port : address;
  return listen.call(this, Number(port), "127.0.0.1", ...rest.filter((arg) => typeof arg === "function"));
};
