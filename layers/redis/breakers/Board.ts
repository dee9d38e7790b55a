import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import { breakerKey, escapeName, unescapeName } from "../keys.ts"
import type { Link, Reply } from "../link/Link.ts"
import { type Answer, type CircuitRecord, maxCircuits, type Operation, type Order, updateBreaker } from "./script.ts"

export type Key = string | undefined

/** What has changed in Redis since the last news. */
export interface News {
  /** Whether this is everything that Redis holds, so that what is not here is gone. */
  readonly complete: boolean
  readonly all: Order | undefined
  readonly records: ReadonlyMap<Key, CircuitRecord>
  /** Redis's time, in milliseconds. */
  readonly now: number
  /** Lends a circuit its clock. */
  readonly fiber: Fiber.Fiber<unknown, unknown>
}

export const everyKey: unique symbol = Symbol("every key")
export type Target = Key | typeof everyKey

interface Post {
  readonly target: Target
  readonly operation: Operation
  readonly afterNews: (answer: Answer | undefined) => void
  readonly beforeNews: ((answer: Answer) => void) | undefined
}

/** When many keys open together, the last of their commands must not time out behind the others. */
const maxCommandsOut = 16
const maxBacklog = 2 * maxCircuits
const maxKeyLength = 1_024
const circuitField = "circuit"

const fieldOf = (target: Target): string =>
  target === everyKey ? "all" : target === undefined ? circuitField : `${circuitField}:${escapeName(target)}`

const keyOf = (field: string): Key =>
  field === circuitField ? undefined : unescapeName(field.slice(circuitField.length + 1))

/** One breaker's records in Redis. Every command also brings back news of them. */
export class Board {
  readonly link: Link
  readonly redisKey: string
  revision = 0
  private readonly name: string
  private readonly onNews: (news: News) => void
  private readonly backlog: Array<Post> = []
  private commandsOut = 0
  private closed = false
  private warned = false

  constructor(link: Link, name: string, onNews: (news: News) => void) {
    this.link = link
    this.name = name
    this.redisKey = breakerKey(link.settings.prefix, name)
    this.onNews = onNews
  }

  /** `afterNews` gets no answer if Redis is away. `beforeNews` is for what must be known when the news is acted on. */
  post(
    target: Target,
    operation: Operation,
    afterNews: (answer: Answer | undefined) => void,
    beforeNews?: (answer: Answer) => void
  ): void {
    const post: Post = { target, operation, afterNews, beforeNews }
    if (typeof target === "string" && target.length > maxKeyLength) this.receive(post, { result: "full" })
    else if (!this.link.up || this.backlog.length >= maxBacklog) afterNews(undefined)
    // A caller is waiting for a probe slot.
    else if (this.commandsOut < maxCommandsOut || operation.op === "probe") this.send(post)
    else this.backlog.push(post)
  }

  /** Has the next news be complete. */
  rereadAll(): void {
    this.revision = Number.MAX_SAFE_INTEGER
  }

  close(): void {
    this.closed = true
  }

  private send(post: Post): void {
    const { link, backlog } = this
    const request = { ...post.operation, field: fieldOf(post.target), since: this.revision }
    this.commandsOut++
    link.ask(updateBreaker, [this.redisKey], request, (reply) => {
      this.commandsOut--
      if (reply === undefined) {
        for (const { afterNews } of [post, ...backlog.splice(0)]) afterNews(undefined)
        return
      }
      while (backlog.length > 0 && this.commandsOut < maxCommandsOut) this.send(backlog.shift() as Post)
      const answer: Answer = JSON.parse(reply.lines[0] as string)
      const news = { ...parse(reply), complete: answer.complete === true }
      link.fork(Effect.withFiberSucceed((fiber) => this.receive(post, answer, { ...news, fiber })))
    })
  }

  private receive({ beforeNews, afterNews }: Post, answer: Answer, news?: News): void {
    if (answer.result === "full") this.warnOnce()
    this.revision = answer.revision ?? this.revision
    beforeNews?.(answer)
    if (news && !this.closed) this.onNews(news)
    afterNews(answer)
  }

  private warnOnce(): void {
    if (this.warned) return
    this.warned = true
    const bound = `${maxCircuits} keys at a time, of up to ${maxKeyLength} characters`
    this.link.fork(
      Effect.logWarning(`RedisSharing: the breaker "${this.name}" shares ${bound}. Other keys stay in this process.`)
    )
  }
}

const parse = ({ lines, redisTime }: Reply): Pick<News, "all" | "records" | "now"> => {
  const now = redisTime / 1000
  const records = new Map<Key, CircuitRecord>()
  let all: Order | undefined
  for (let i = 1; i < lines.length; i += 2) {
    const record: CircuitRecord | undefined = Result.getOrUndefined(
      Result.try(() => JSON.parse(lines[i + 1] as string))
    )
    if (lines[i] === "all") all = record?.order
    else if (record && (record.order || record.expires > now)) records.set(keyOf(lines[i] as string), record)
  }
  return { all, records, now }
}
