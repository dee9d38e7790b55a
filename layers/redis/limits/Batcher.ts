import type { Cost } from "../../../src/extend/Pattern.ts"
import { amountOf, LinkedList, type ListNode, type RateLimitState, type RateLimitWaiter } from "../core.ts"
import type { Reply, SharedStore } from "../store/SharedStore.ts"
import type { SharedMeter } from "./SharedMeter.ts"
import { type Adjustments, chargeLimits, endOfKey, type Runs, requestOf } from "./script.ts"

export type State = RateLimitState<SharedMeter>
export type Waiter = RateLimitWaiter<SharedMeter>

// One command must not hold Redis for long, nor so many be out that the last would time out behind the others.
const maxKeysInCommand = 128
const maxRunsInCommand = 1_024
const maxCommandsOut = 4

/** More keys than this go in two commands, so that Redis works on one while this process reads the other's answer. */
const worthSplitting = 64

const none: ReadonlyArray<never> = []

/** What one key has to ask of Redis. It is in at most one command at a time, which keeps its calls in order. */
export class KeyRequest {
  readonly state: State
  readonly place: ListNode<KeyRequest>
  readonly waiters: LinkedList<Waiter> = new LinkedList()
  /** Whether there has been a reason to ask since it was last put in a command. */
  again = false
  /** To run once Redis has been read: those that the command which is out will serve, and those for the next. */
  readers: Array<() => void> | undefined = undefined
  nextReaders: Array<() => void> | undefined = undefined
  /** Its part of the command that is out. A reload may replace the state's meters meanwhile. */
  asked: ReadonlyArray<Waiter> = none
  meters: ReadonlyArray<SharedMeter> = none
  /** How many of `asked` Redis granted. */
  granted = 0

  constructor(state: State, requests: LinkedList<KeyRequest>) {
    this.state = state
    this.place = requests.join(this)
  }
}

export const requestFor = (state: State): KeyRequest | undefined => state.inStore as KeyRequest | undefined

/** Gathers the calls of one turn of the event loop into a command, and reads its reply. */
export class Batcher {
  /** Those that are due or out. */
  readonly requests: LinkedList<KeyRequest> = new LinkedList()
  private readonly store: SharedStore
  private readonly common: State
  /** Gets no reply if Redis is away. It must `finish` each request. */
  private readonly onAnswer: (requests: ReadonlyArray<KeyRequest>, reply: Reply | undefined) => void
  private readonly due: Array<KeyRequest> = []
  private commandsOut = 0
  private scheduled = false
  /** Whether the last command was for a single call, and whether an answer is being handed out. */
  private quiet = false
  private answering = false

  constructor(store: SharedStore, common: State, onAnswer: Batcher["onAnswer"]) {
    this.store = store
    this.common = common
    this.onAnswer = onAnswer
  }

  /** Has the key ask soon, for its waiters and adjustments or just to read its limits. */
  ask(state: State): KeyRequest {
    const known = requestFor(state)
    if (known) {
      known.again = true
      return known
    }
    const request = new KeyRequest(state, this.requests)
    state.inStore = request
    this.schedule(request)
    return request
  }

  /** Its answer has been acted on. */
  finish(request: KeyRequest): void {
    if (request.again || request.waiters.size > 0) this.schedule(request)
    else {
      request.state.inStore = undefined
      this.requests.leave(request.place)
    }
  }

  private schedule(request: KeyRequest): void {
    this.due.push(request)
    this.sendSoon()
  }

  private sendSoon(): void {
    if (this.scheduled) return
    this.scheduled = true
    // A turn of the event loop gathers calls. It is lost time where they come singly, or an answer has gathered them.
    // Without Redis it is always taken, or a loop of calls would never let Redis come back.
    if (this.store.up && (this.answering || (this.quiet && this.commandsOut === 0))) queueMicrotask(this.flush)
    else this.store.soon(this.flush)
  }

  private readonly flush = (): void => {
    this.scheduled = false
    if (!this.store.up) this.onAnswer(this.due.splice(0).map(begin), undefined)
    else if (this.due.length > 0 && this.commandsOut < maxCommandsOut) this.send()
  }

  private send(): void {
    const { due } = this
    const common = this.common.meters
    const limits = [...common, ...(due[0] as KeyRequest).state.meters].map(({ settings }) => settings)
    const amountsOf = (cost: Cost) => (typeof cost === "number" ? cost : limits.map(({ name }) => amountOf(cost, name)))
    const keys: Array<string> = []
    let adjustments: Adjustments | undefined
    const include = (meter: SharedMeter): void => {
      keys.push(meter.redisKey)
      if (!meter.hasAdjustments) return
      adjustments ??= {}
      adjustments[keys.length] = meter.takeAdjustments()
    }
    common.forEach(include)

    const runs: Runs = []
    const most = this.commandsOut === 0 && due.length > worthSplitting ? due.length / 2 : due.length
    let count = 0
    while (count < most && keys.length < maxKeysInCommand + common.length && runs.length < 2 * maxRunsInCommand) {
      const request = begin(due[count++] as KeyRequest)
      const asked = request.waiters.toArray()
      let previous: Cost | undefined
      for (let index = 0; index < asked.length; index++) {
        const { cost } = (asked[index] as Waiter).charge
        if (cost === previous) runs[runs.length - 2] = (runs[runs.length - 2] as number) + 1
        else if (runs.length < 2 * maxRunsInCommand) runs.push(1, amountsOf(cost))
        else asked.length = index
        previous = cost
      }
      runs.push(endOfKey)
      request.asked = asked
      request.meters.forEach(include)
    }
    const requests = due.splice(0, count)

    this.quiet = count === 1 && (requests[0] as KeyRequest).asked.length <= 1
    this.commandsOut++
    this.store.runScript(chargeLimits, keys, requestOf(common.length, limits, runs, adjustments), (reply) => {
      this.commandsOut--
      this.answering = true
      if (due.length > 0) this.sendSoon()
      if (reply) read(reply, common, requests, keys.length)
      this.onAnswer(requests, reply)
      this.answering = false
    })
    // The rest go in the next turn: Redis answers commands that arrive together only when it has run them all.
    if (due.length > 0) this.sendSoon()
  }
}

const begin = (request: KeyRequest): KeyRequest => {
  request.again = false
  request.meters = request.state.meters
  request.readers = request.nextReaders
  request.nextReaders = undefined
  return request
}

const read = (
  reply: Reply,
  common: ReadonlyArray<SharedMeter>,
  requests: ReadonlyArray<KeyRequest>,
  values: number
) => {
  const { lines } = reply
  const moment = { redisTime: reply.redisTime, at: reply.at }
  let line = 0
  for (const meter of common) meter.note(lines[line++] as string, moment)
  for (const request of requests) {
    for (const meter of request.meters) meter.note(lines[line++] as string, moment)
    request.granted = request.asked.length
  }
  for (line = values; line < lines.length; line += 2) {
    const request = requests[Number(lines[line]) - 1] as KeyRequest
    request.granted = Number(lines[line + 1])
  }
}
