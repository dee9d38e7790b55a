// Loaded before the README's example. It holds the port that the example calls, so that no other program is called.
import { once } from "node:events"
import { createServer } from "node:http"

const server = createServer((_, response) => response.writeHead(500, { connection: "close" }).end())
await once(server.listen(4000, "127.0.0.1").unref(), "listening")
