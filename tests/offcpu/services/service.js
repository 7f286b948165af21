// A service that reads a slow file without leaving the event loop. Its argument is the port.
const fs = require("fs");

function plantedRead() {
  return fs.readFileSync("slow");
}

require("http").createServer((request, response) => response.end(plantedRead()))
  .listen(process.argv[2], "127.0.0.1");
