import { createServer } from "node:http"
import { NodeHttpServer } from "@effect/platform-node"
import { Config } from "effect"

/** A server on loopback. Port 0 takes any that is free. */
export const listenOn = (port: Config.Config<number>) =>
  NodeHttpServer.layerConfig(createServer, {
    port,
    host: Config.succeed("127.0.0.1"),
    // Requests have been drained by the time this wait starts. Only idle connections and open dashboards are left.
    gracefulShutdownTimeout: Config.succeed("200 millis")
  })
