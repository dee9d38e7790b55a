// The client's response, as the `Response` that `fetch` would have given.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Pull from "effect/Pull"
import { Adapter } from "../../../src/extend/index.ts"
import type { Download } from "../../http/client/Download.ts"
import type { GuardedResponse } from "../../http/client/GuardedResponse.ts"
import * as WireHeaders from "../../http/WireHeaders.ts"
import { interruptOnAbort } from "./aborts.ts"
import { plainError, plainValue } from "./plain.ts"

/** As with `fetch`, a body that is dropped half read is closed when it is collected. */
const dropped = new FinalizationRegistry<Download>(({ pump }) => pump.interruptUnsafe())

/** Enqueuing takes a chunk's buffer away, and another chunk may be a view of the same one. */
const withOwnBuffer = (chunk: Uint8Array): Uint8Array<ArrayBuffer> =>
  chunk.length === chunk.buffer.byteLength ? (chunk as Uint8Array<ArrayBuffer>) : new Uint8Array(chunk)

const streamOf = (download: Download, context: Context.Context<never>, signal?: AbortSignal): ReadableStream => {
  const run = Effect.runPromiseWith(context)
  const nextChunks = Pull.catchDone(download.pull, () => Effect.undefined)
  /** Undefined at the end. */
  const read = async (): Promise<ReadonlyArray<Uint8Array> | undefined> => {
    try {
      signal?.throwIfAborted()
      const chunks = (await run(nextChunks))?.filter(({ length }) => length > 0)
      return chunks?.length === 0 ? read() : chunks
    } catch (error) {
      throw signal?.aborted ? signal.reason : plainError((error as HttpClientError).reason?.cause ?? error)
    }
  }
  const stream = new ReadableStream({
    type: "bytes",
    pull: async (controller) => {
      const chunks = await read()
      if (chunks) return chunks.map(withOwnBuffer).forEach((chunk) => void controller.enqueue(chunk))
      controller.close()
      controller.byobRequest?.respond(0)
    },
    cancel: () => run(download.abandon)
  })
  dropped.register(stream, download, download)
  // The stack of the error that ends a download can reach the stream, which would then never be collected.
  download.pump.addObserver(() => dropped.unregister(download))
  if (signal) download.pump.addObserver(interruptOnAbort(download.pump, signal))
  return stream
}

/** Gives the response, and its clones, what the constructor cannot set. */
const resemble = (response: Response, native: Response): Response => {
  const define = (name: keyof Response, value: unknown): Response =>
    Object.defineProperty(response, name, { value, configurable: true })
  define("url", native.url)
  define("type", native.type)
  if (native.redirected) define("redirected", true)
  if (native.status !== response.status) define("status", native.status)
  return define("clone", (): Response => resemble(Response.prototype.clone.call(response), native))
}

const wrap = (guarded: GuardedResponse, native: Response, body: Uint8Array | ReadableStream): Response => {
  const { status, statusText, headers } = native
  // The constructor takes no status above 599, though servers send them.
  const response = new Response(body as BodyInit, { status: Math.min(status, 599), statusText, headers })
  // SDKs that retry by themselves heed this, so that their attempts do not multiply ours.
  const spent = status >= 400 && Adapter.reportOfExit(Exit.succeed(guarded))?.spent
  if (spent) response.headers.set(WireHeaders.shouldRetry, "false")
  return resemble(response, native)
}

/** It gives a function, since the attempt reaches its fiber's result, and a dropped response must be collectable. */
export const toFetchResponse = (
  guarded: GuardedResponse,
  context: Context.Context<never>,
  signal?: AbortSignal
): Effect.Effect<() => Response, unknown> => {
  const native = plainValue(guarded) as Response
  const { download } = guarded
  if (native.body === null) return Effect.succeed(() => native)
  if (download.complete) return Effect.map(download.bytes, (bytes) => () => wrap(guarded, native, bytes))
  return Effect.succeed(() => wrap(guarded, native, streamOf(download, context, signal)))
}
