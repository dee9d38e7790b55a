import * as Arr from "effect/Array"
import * as Bytes from "effect/Bytes"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { readBody } from "./readBody.ts"

type Failure = HttpClientError.HttpClientError
type Ending = Exit.Exit<void, Failure>

/** How far the download may run ahead of its reader. A body no larger arrives whole whether or not anyone reads it. */
const readAheadBytes = 64 * 1024

/** More than the read-ahead and a transport's own buffers can take in together. */
const nearlyArrivedBytes = 512 * 1024

export const unreadable = (response: HttpClientResponse, cause: unknown, description?: string): Failure =>
  new HttpClientError.HttpClientError({
    reason: new HttpClientError.DecodeError({
      request: response.request,
      response,
      cause,
      ...(description === undefined ? {} : { description })
    })
  })

/** For a body that is read whole, where the program has set no `MaxBodySize`. */
const defaultMaxBytes = 32 * 1024 * 1024

const maxSizeOf = (fiber: Fiber.Fiber<unknown, unknown>): number =>
  Number(fiber.getRef(HttpIncomingMessage.MaxBodySize) ?? defaultMaxBytes)

/**
 * A response's body on its way in. One fiber pulls it from the transport, so the exchange ends when the last byte
 * arrives, not when the caller gets round to reading it, and there is a single thing to stop when time is up.
 */
export class Download {
  /** Set once no more bytes will come. */
  ending: Ending | undefined = undefined
  /** Why, if it was the transport that failed. */
  broke: Cause.Cause<Failure> | undefined = undefined
  reader: "none" | "whole" | "stream" = "none"
  /** Whether the buffer is full, so that it is the caller who is being waited for and not the server. */
  paused = false
  /** It ends with the download, and interrupting it abandons the body. */
  readonly pump: Fiber.Fiber<void, Failure>
  private readonly response: HttpClientResponse
  /** What the reader waits on when the buffer is empty, and the pump when it is full. */
  private arrived: Latch.Latch | undefined = undefined
  private room: Latch.Latch | undefined = undefined
  private onProgress: (() => void) | undefined = undefined
  private chunks: Array<Uint8Array> = []
  private size = 0
  private readAhead = readAheadBytes
  private maxSize = Number.POSITIVE_INFINITY
  private stoppedWith: Failure | undefined = undefined
  private release: Effect.Effect<void> = Effect.void

  /** With `inPieces`, even a small body shows its progress as it arrives. */
  constructor(response: HttpClientResponse, caller: Fiber.Fiber<unknown, unknown>, inPieces: boolean) {
    this.response = response
    // Past its own limit a transport would fail the read, and that would look like the server's fault.
    const smallBytes = inPieces ? 0 : Math.min(readAheadBytes, maxSizeOf(caller))
    this.pump = Effect.runForkWith(caller.context)(
      Effect.onExitPrimitive(
        readBody(response, smallBytes, (chunks) => this.receive(chunks)),
        (exit) => this.end(exit)
      )
    )
  }

  get complete(): boolean {
    return this.ending !== undefined && Exit.isSuccess(this.ending)
  }

  /** Waits for one turn of the event loop at most: long enough for a body that came with its headers. */
  catchUp<A>(then: Effect.Effect<A>): Effect.Effect<A> {
    if (this.ending !== undefined) return then
    return Effect.callback((resume) => {
      const goOn = (): void => resume(then)
      this.pump.addObserver(goOn)
      if (this.ending === undefined) this.pump.currentDispatcher.scheduleTask(goOn, 0)
    })
  }

  /**
   * Calls `onProgress` now, when bytes arrive, and when `paused` or `reader` changes. It is a method, since V8 puts a
   * function that is written straight into a property in the old generation, where it keeps its request from dying young.
   */
  watchProgress(onProgress: () => void): void {
    this.onProgress = onProgress
    onProgress()
  }

  /** `release` runs when the download ends, or now if it has, and always before a reader learns of the end. */
  releaseWith(release: Effect.Effect<void>): Effect.Effect<void> {
    if (this.ending !== undefined) return release
    this.release = release
    return Effect.void
  }

  /** Ends the download, if it is still going. Its readers get an `HttpClientError` with this cause. */
  stop(cause: Error): void {
    this.stoppedWith ??= unreadable(this.response, cause, cause.message)
    if (this.ending === undefined) this.pump.interruptUnsafe()
  }

  /** Node's `fetch` holds the process for a paused body whose end it has buffered, so such a body is taken whole. */
  finishIfNearlyArrived(): void {
    if (!(Number(this.response.headers["content-length"]) <= nearlyArrivedBytes)) return
    this.readAhead = nearlyArrivedBytes
    this.room?.openUnsafe()
  }

  get abandon(): Effect.Effect<void> {
    return Effect.suspend(() => (this.ending === undefined ? Fiber.interrupt(this.pump) : Effect.void))
  }

  // A reader lifts the limit on an unread body, so each attaches in the same step that arranges its clean-up.
  get bytes(): Effect.Effect<Uint8Array, Failure> {
    return Effect.withFiber((fiber) => {
      // Most bodies have arrived by the time they are read.
      if (this.reader !== "stream" && this.pump.pollUnsafe() !== undefined) {
        this.reader = "whole"
        this.maxSize = maxSizeOf(fiber)
        return this.whole()
      }
      return Effect.callback((resume) => {
        if (this.reader === "stream") return resume(this.alreadyStreamed())
        this.maxSize = maxSizeOf(fiber)
        this.attach("whole")
        this.pump.addObserver(() => resume(Effect.suspend(() => this.whole())))
        return this.abandon
      })
    })
  }

  get stream(): Stream.Stream<Uint8Array, Failure> {
    const claim = Effect.sync(() => {
      const first = this.reader === "none"
      if (first) this.attach("stream")
      return first
    })
    const claimed = Effect.acquireRelease(claim, (first) => (first ? this.abandon : Effect.void))
    return Stream.unwrap(
      Effect.map(claimed, (first) =>
        first ? Stream.fromPull(Effect.succeed(this.take())) : Stream.fromEffect(this.bytes)
      )
    )
  }

  /** The next chunks, for a sole reader that itself abandons the body if it leaves before the end. */
  get pull(): Effect.Effect<Arr.NonEmptyReadonlyArray<Uint8Array>, Failure | Cause.Done> {
    return Effect.suspend(() => {
      this.attach("stream")
      return this.take()
    })
  }

  private whole(): Effect.Effect<Uint8Array, Failure> {
    if (this.size > this.maxSize) return Effect.fail(this.tooLarge())
    if (this.ending !== undefined && Exit.isFailure(this.ending)) return Effect.failCause(this.ending.cause)
    if (this.chunks.length !== 1) this.chunks = [Bytes.concat(this.chunks)]
    return Effect.succeed(this.chunks[0] as Uint8Array)
  }

  private take(): Effect.Effect<Arr.NonEmptyReadonlyArray<Uint8Array>, Failure | Cause.Done> {
    return Effect.suspend(() => {
      const chunks = this.chunks
      if (Arr.isArrayNonEmpty(chunks)) {
        this.chunks = []
        this.size = 0
        this.room?.openUnsafe()
        return Effect.succeed(chunks)
      }
      const ending = this.ending
      if (ending !== undefined) return Fiber.await(this.pump).pipe(Effect.andThen(ending), Effect.andThen(Cause.done()))
      this.arrived = Latch.makeUnsafe()
      return Effect.andThen(this.arrived.await, this.take())
    })
  }

  private receive(chunks: ReadonlyArray<Uint8Array>): Effect.Effect<void> {
    for (const chunk of chunks) {
      this.chunks.push(chunk)
      this.size += chunk.length
    }
    this.arrived?.openUnsafe()
    return this.awaitRoom()
  }

  private awaitRoom(): Effect.Effect<void> {
    if (this.size > this.maxSize) this.pump.interruptUnsafe()
    this.paused = this.reader !== "whole" && this.size > this.readAhead
    this.onProgress?.()
    if (!this.paused) return Effect.void
    this.room = Latch.makeUnsafe()
    return Effect.flatMap(this.room.await, () => this.awaitRoom())
  }

  private attach(reader: "whole" | "stream"): void {
    if (this.reader === reader) return
    this.reader = reader
    if (this.ending === undefined) this.onProgress?.()
    this.room?.openUnsafe()
  }

  private end(exit: Ending): Effect.Effect<void> {
    if (Exit.hasInterrupts(exit)) {
      this.ending = Exit.fail(this.stoppedWith ?? unreadable(this.response, undefined, "the body was abandoned"))
    } else {
      this.ending = exit
      if (Exit.isFailure(exit)) this.broke = exit.cause
    }
    this.arrived?.openUnsafe()
    return this.release
  }

  private alreadyStreamed(): Effect.Effect<never, Failure> {
    return Effect.fail(unreadable(this.response, undefined, "the body has already been streamed"))
  }

  private tooLarge(): Failure {
    return unreadable(
      this.response,
      undefined,
      `the body is over the MaxBodySize of ${this.maxSize} bytes: stream it, or raise that`
    )
  }
}
