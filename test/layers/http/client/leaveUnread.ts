// A program that asks for the URL in its argument, reads no body, and has nothing more to do.
import { NodeHttpClient } from "@effect/platform-node"
import { Effect } from "effect"
import { clientWith } from "./peer.ts"

await Effect.flatMap(clientWith({ timeout: "1 hour" }), ({ client }) => client.get(process.argv[2] ?? "")).pipe(
  Effect.scoped,
  Effect.provide(NodeHttpClient.layerUndici),
  Effect.runPromise
)
