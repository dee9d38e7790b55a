import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import { breakerKey, escapeName, unescapeName } from "../keys.ts"
import type { Reply, SharedStore } from "../store/SharedStore.ts"
import {
  type CircuitRecord,
  maxCircuits,
  type Operation,
  type OperationResult,
  type Override,
  updateBreaker
} from "./script.ts"

export type Key = string | undefined

/** The records of a breaker that a command has read from Redis. */
export interface Changes {
  /** Whether this is everything that Redis holds, so that what is not here is gone. */
  readonly complete: boolean
  readonly all: Override | undefined
  readonly circuits: ReadonlyMap<Key, CircuitRecord>
  /** Redis's time, in milliseconds. */
  readonly now: number
  /** The fiber that applies the changes. A circuit that opens takes its clock from it. */
  readonly fiber: Fiber.Fiber<unknown, unknown>
}

export const everyKey: unique symbol = Symbol("every key")
export type Target = Key | typeof everyKey

interface Request {
  readonly target: Target
  readonly operation: Operation
  readonly onDone: (answer: OperationResult | undefined) => void
  readonly beforeChanges: ((answer: OperationResult) => void) | undefined
}

/** Further commands wait in a backlog, so that when many keys open together the last does not time out in Redis. */
const maxCommandsOut = 16
const maxBacklog = 2 * maxCircuits
const maxKeyLength = 1_024
const circuitField = "circuit"

const fieldOf = (target: Target): string =>
  target === everyKey ? "all" : target === undefined ? circuitField : `${circuitField}:${escapeName(target)}`

const keyOf = (field: string): Key =>
  field === circuitField ? undefined : unescapeName(field.slice(circuitField.length + 1))

/** Reads and writes one breaker's hash in Redis. Every reply carries the records concerned, which go to `onChanges`. */
export class BreakerRecords {
  readonly store: SharedStore
  readonly redisKey: string
  revision = 0
  private readonly name: string
  private readonly onChanges: (changes: Changes) => void
  private readonly backlog: Array<Request> = []
  private commandsOut = 0
  private closed = false
  private warned = false

  constructor(store: SharedStore, name: string, onChanges: (changes: Changes) => void) {
    this.store = store
    this.name = name
    this.redisKey = breakerKey(store.settings.prefix, name)
    this.onChanges = onChanges
  }

  /**
   * Runs the operation. `beforeChanges` gets its result before `onChanges` runs, and `onDone` gets it after. If Redis
   * is away, only `onDone` runs, with nothing.
   */
  submit(
    target: Target,
    operation: Operation,
    onDone: (answer: OperationResult | undefined) => void,
    beforeChanges?: (answer: OperationResult) => void
  ): void {
    const request: Request = { target, operation, onDone, beforeChanges }
    if (typeof target === "string" && target.length > maxKeyLength) this.receive(request, { result: "full" })
    else if (!this.store.up || this.backlog.length >= maxBacklog) onDone(undefined)
    // A probe skips the backlog, since a caller is waiting for it.
    else if (this.commandsOut < maxCommandsOut || operation.op === "probe") this.send(request)
    else this.backlog.push(request)
  }

  /** Makes the next read return every record, by claiming a revision that Redis has not reached. */
  rereadAll(): void {
    this.revision = Number.MAX_SAFE_INTEGER
  }

  close(): void {
    this.closed = true
  }

  private send(request: Request): void {
    const { store, backlog } = this
    const body = { ...request.operation, field: fieldOf(request.target), since: this.revision }
    this.commandsOut++
    store.runScript(updateBreaker, [this.redisKey], body, (reply) => {
      this.commandsOut--
      if (reply === undefined) {
        for (const { onDone } of [request, ...backlog.splice(0)]) onDone(undefined)
        return
      }
      while (backlog.length > 0 && this.commandsOut < maxCommandsOut) this.send(backlog.shift() as Request)
      const answer: OperationResult = JSON.parse(reply.lines[0] as string)
      const changes = { ...parse(reply), complete: answer.complete === true }
      store.fork(Effect.withFiberSucceed((fiber) => this.receive(request, answer, { ...changes, fiber })))
    })
  }

  private receive({ beforeChanges, onDone }: Request, answer: OperationResult, changes?: Changes): void {
    if (answer.result === "full") this.warnOnce()
    this.revision = answer.revision ?? this.revision
    beforeChanges?.(answer)
    if (changes && !this.closed) this.onChanges(changes)
    onDone(answer)
  }

  private warnOnce(): void {
    if (this.warned) return
    this.warned = true
    const bound = `${maxCircuits} keys at a time, of up to ${maxKeyLength} characters`
    this.store.fork(
      Effect.logWarning(`RedisSharing: the breaker "${this.name}" shares ${bound}. Other keys stay in this process.`)
    )
  }
}

const parse = ({ lines, redisTime }: Reply): Pick<Changes, "all" | "circuits" | "now"> => {
  const now = redisTime / 1000
  const circuits = new Map<Key, CircuitRecord>()
  let all: Override | undefined
  for (let i = 1; i < lines.length; i += 2) {
    const record: CircuitRecord | undefined = Result.getOrUndefined(
      Result.try(() => JSON.parse(lines[i + 1] as string))
    )
    if (lines[i] === "all") all = record?.order
    else if (record && (record.order || record.expires > now)) circuits.set(keyOf(lines[i] as string), record)
  }
  return { all, circuits, now }
}
