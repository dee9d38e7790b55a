// Loaded before the README's example. It holds the port that the example calls, so that no other program is called.
// The first request fails, and the retry succeeds.
import { once } from "node:events"
import { createServer } from "node:http"

let requests = 0
const server = createServer((_, response) =>
  response.writeHead(requests++ === 0 ? 500 : 200, { connection: "close" }).end('{"score":42}')
)
await once(server.listen(4000, "127.0.0.1").unref(), "listening")
