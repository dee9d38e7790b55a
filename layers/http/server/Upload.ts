// Watches a request's body arrive on Node, however the handler reads it. The timer is real under any Clock, as the
// socket is.
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import { fieldOf } from "../../../src/extend/Adapter.ts"

interface IncomingMessage {
  readonly complete: boolean
  readonly readableDidRead: boolean
  readonly readableLength: number
  readonly readableFlowing: boolean | null
  readonly socket: { readonly bytesRead: number; destroy(): unknown }
  prependListener(event: "data", listener: (chunk: { readonly length: number }) => void): unknown
}

/** A stall is noticed at most this fraction of the idle time late. */
const checksPerTimeout = 8

export class Upload {
  private readonly message: IncomingMessage
  private readonly timer: ReturnType<typeof setInterval> | undefined
  private bytesRead: number
  private idleChecks = 0
  private counting = false

  /** `undefined` on other platforms. `onStall` must end the request, or its connection is closed as long again later. */
  static of({ source }: HttpServerRequest, idleMillis: number, onStall: () => void): Upload | undefined {
    return fieldOf(source, "complete") === false
      ? new Upload(source as IncomingMessage, idleMillis, onStall)
      : undefined
  }

  private constructor(message: IncomingMessage, idleMillis: number, onStall: () => void) {
    this.message = message
    this.bytesRead = message.socket.bytesRead
    if (Number.isFinite(idleMillis)) this.timer = setInterval(() => this.check(onStall), idleMillis / checksPerTimeout)
  }

  /** Whether the handler has begun to read, has taken all that came, and is waiting for more. */
  get awaitsClient(): boolean {
    const { complete, readableDidRead, readableFlowing, readableLength } = this.message
    return !complete && (readableDidRead || readableFlowing !== null) && readableLength === 0
  }

  /** Reports each piece that is read from now on. Unlike `on`, `prependListener` does not start the flow. */
  count(onBytes: (bytes: number) => void): void {
    if (!this.counting) this.message.prependListener("data", (chunk) => onBytes(chunk.length))
    this.counting = true
  }

  stop(): void {
    clearInterval(this.timer)
  }

  private check(onStall: () => void): void {
    const { complete, socket } = this.message
    if (complete) this.stop()
    this.idleChecks = this.awaitsClient && socket.bytesRead === this.bytesRead ? this.idleChecks + 1 : 0
    this.bytesRead = socket.bytesRead
    if (this.idleChecks === checksPerTimeout) onStall()
    // An uninterruptible route is still reading.
    if (this.idleChecks === 2 * checksPerTimeout) socket.destroy()
  }
}
