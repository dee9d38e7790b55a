// An HTTP client that costs far less per request than any server here, so that it is the server that gets measured.
// It reads only what Effect's server writes for a small body: one response at a time, with a Content-Length.
import { connect, type Socket } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"

/** `degraded` is a 200 with the lab's fallback. */
type Answer = "good" | "degraded" | "failed"

export class Connection {
  private readonly socket: Socket
  private received = ""
  private onAnswer: ((answer: Answer) => void) | undefined
  closed = false

  constructor(url: string) {
    this.socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true })
    this.socket.on("data", (chunk: Buffer) => this.read(chunk.toString("latin1")))
    this.socket.on("error", () => {})
    this.socket.on("close", () => {
      this.closed = true
      this.answer("failed")
    })
  }

  send(request: Buffer, onAnswer: (answer: Answer) => void): void {
    this.onAnswer = onAnswer
    this.socket.write(request)
  }

  close(): void {
    this.socket.destroy()
  }

  private read(text: string): void {
    this.received += text
    const bodyAt = this.received.indexOf("\r\n\r\n") + 4
    const length = Number(/content-length: (\d+)/i.exec(this.received)?.[1] ?? 0)
    if (bodyAt < 4 || this.received.length < bodyAt + length) return
    const { received } = this
    this.received = ""
    if (!received.startsWith("HTTP/1.1 200")) this.answer("failed")
    else this.answer(received.includes("manual-review") ? "degraded" : "good")
  }

  private answer(answer: Answer): void {
    const { onAnswer } = this
    this.onAnswer = undefined
    onAnswer?.(answer)
  }
}

export const requestFor = (path: string, headers: ReadonlyArray<string> = []): Buffer =>
  Buffer.from([`GET ${path} HTTP/1.1`, "Host: bench", "Accept: */*", ...headers, "", ""].join("\r\n"))

/** Keeps `width` requests in flight, and counts the good answers. */
export const saturate = async (url: string, request: Buffer, width: number, millis: number): Promise<number> => {
  const endAt = performance.now() + millis
  let succeeded = 0
  const client = () =>
    new Promise<void>((resolve) => {
      const connection = new Connection(url)
      const next = (answer?: Answer): void => {
        if (answer === "good") succeeded++
        if (performance.now() < endAt && !connection.closed) connection.send(request, next)
        else resolve(connection.close())
      }
      next()
    })
  await Promise.all(Array.from({ length: width }, client))
  return succeeded
}

export interface Flood {
  readonly requests: ReadonlyArray<Buffer>
  readonly perSecond: number
  /** An answer that takes longer is no good to its caller. */
  readonly patience: number
  /** The first part is not counted. */
  readonly settleMillis: number
  readonly millis: number
}

const poolSize = 3_000

/**
 * Sends the requests in turn, at a steady rate however slow the answers, over a balancer's pool of connections. A
 * request that finds all of them busy is lost. Gives, for each request, how many were due and the good ones' latencies.
 */
export const flood = async (url: string, { requests, perSecond, patience, settleMillis, millis }: Flood) => {
  const pool = Array.from({ length: poolSize }, () => new Connection(url))
  const check = requestFor("/health/live")
  await Promise.all(pool.map((connection) => new Promise((resolve) => connection.send(check, resolve))))

  // Used in rotation, so that none is closed for being idle.
  const idle = [...pool]
  const results = requests.map((request) => ({ request, due: 0, degraded: 0, latencies: [] as Array<number> }))
  const start = performance.now()
  for (let index = 0; index < (perSecond * (settleMillis + millis)) / 1000; index++) {
    const dueAt = start + (index * 1000) / perSecond
    if (dueAt > performance.now()) await sleep(1)
    else if (index % 100 === 0) await new Promise(setImmediate)
    const result = results[index % results.length] as (typeof results)[number]
    const counted = dueAt >= start + settleMillis
    if (counted) result.due++
    const connection = idle.shift()
    connection?.send(result.request, (answer) => {
      const latency = performance.now() - dueAt
      if (counted && latency <= patience) {
        if (answer === "good") result.latencies.push(latency)
        if (answer === "degraded") result.degraded++
      }
      if (!connection.closed) idle.push(connection)
    })
  }
  await sleep(patience)
  for (const connection of pool) connection.close()
  return results
}
