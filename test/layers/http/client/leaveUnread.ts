// A program that asks for the URL in its argument, reads no body, and has nothing more to do.
import { Effect } from "effect"
import { FetchHttpClient } from "effect/http"
import { clientWith } from "./peer.ts"

await Effect.flatMap(clientWith({ timeout: "1 hour" }), ({ client }) => client.get(process.argv[2] ?? "")).pipe(
  Effect.scoped,
  Effect.provide(FetchHttpClient.layer),
  Effect.runPromise
)
