// Preloaded with `node --require`: a program that would listen on every interface listens on loopback alone.
const { Server } = require("node:net");
const dns = require("node:dns");

const listen = Server.prototype.listen;
Server.prototype.listen = function (...args) {
  const port = typeof args[0] === "object" ? args[0].port : args[0];
  const callback = args.filter((each) => typeof each === "function");
  // Node looks a host up later, even a numeric one, but callers who gave none read the port straight away.
  const lookup = dns.lookup;
  dns.lookup = (host, options, done) => (options.all ? done(null, [{ address: host, family: 4 }]) : (done ?? options)(null, host, 4));
  try {
    return listen.call(this, Number(port ?? 0), "127.0.0.1", ...callback);
  } finally {
    dns.lookup = lookup;
  }
};
