// The Node service of the incident benchmark. Debian has no PostgreSQL client for Node, so this
// speaks the few messages that a query without a password needs.
const http = require("http");
const net = require("net");

function message(type, body) {
  const length = Buffer.alloc(4);
  length.writeInt32BE(body.length + 4);
  return Buffer.concat([Buffer.from(type), length, Buffer.from(body, "latin1")]);
}

// Resolves to a function that runs one query at a time.
async function connect() {
  const socket = net.connect({ port: 5432, host: "127.0.0.1", noDelay: true });
  let onReady;
  socket.on("data", (bytes) => bytes.includes("Z\0\0\0\x05") && onReady());
  const send = (bytes) => new Promise((resolve) => { onReady = resolve; socket.write(bytes); });
  await send(message("", "\0\x03\0\0user\0postgres\0\0"));
  return (query) => send(message("Q", `${query}\0`));
}

const QUERIES = {
  "/db/query": "SELECT sum(i) FROM generate_series(1, 1000) i",
  "/db/slow": "SELECT sum(i) FROM generate_series(1, 200000) i",
  "/db/lock": "SELECT pg_advisory_xact_lock_shared(1)",
};
const idle = [];

async function serve(request, response) {
  const run = idle.pop() ?? await connect();
  await run(QUERIES[request.url]);
  idle.push(run);
  response.end();
}

async function holdTheLock() {
  const run = await connect();
  for (;;) {
    await run("BEGIN; SELECT pg_advisory_xact_lock(1)");
    for (const began = process.cpuUsage(); process.cpuUsage(began).user < 10000;);
    await run("COMMIT");
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

if (process.argv[2]) holdTheLock();
else http.createServer(serve).listen(8002, "127.0.0.1");
