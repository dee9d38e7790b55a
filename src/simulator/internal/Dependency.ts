import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { LinkedList, type ListNode } from "../../internal/collections/LinkedList.ts"
import type { DependencyError } from "../Errors.ts"
import type { Chance } from "./latency.ts"
import type { Behaviour, OwnTrouble, QuotaRule } from "./Plan.ts"
import { Quota } from "./Quota.ts"
import { type Job, SharedWorkers } from "./SharedWorkers.ts"
import type { Timer, VirtualTime } from "./VirtualTime.ts"

/** What the dependency needs to know of a call, and what it tells it. The call itself is the successful answer. */
export interface Request {
  readonly slowdown: number
  readonly trouble: OwnTrouble
  waited(millis: number): void
}

type Answer = Exit.Exit<Request, DependencyError>

/** A refusal still has to travel. It also keeps a retry with no delay from spinning in one instant. */
const refusalMillis = 1

const failure = (status: number | undefined, retryAfter?: number): Answer =>
  Exit.fail({
    _tag: "DependencyError",
    status,
    code: undefined,
    retryAfter: retryAfter === undefined ? undefined : Duration.millis(Math.ceil(retryAfter))
  })

const connectionFailure = (code: DependencyError["code"]): Answer =>
  Exit.fail({ _tag: "DependencyError", status: undefined, code, retryAfter: undefined })

const refusedConnection = connectionFailure("ECONNREFUSED")
const brokenConnection = connectionFailure("ECONNRESET")
const queueFull = failure(503)
const quotaSpent = failure(429)

class Attempt implements Timer {
  at = 0
  order = 0
  index = -1
  answer: Answer | undefined = undefined
  /** The line that it is in: the queue, or those being worked on. */
  line: LinkedList<Attempt> | undefined = undefined
  place: ListNode<Attempt> | undefined = undefined
  /** Set while it shares the workers with the others. */
  job: Job | undefined = undefined
  /** Whether its answer is on the way back. */
  returning = false
  /** Both are dropped when the caller leaves, so that a backlog does not keep its callers' fibers alive. */
  request: Request | undefined
  resume: ((answer: Answer) => void) | undefined
  readonly slowdown: number
  readonly arrivedAt: number
  private readonly dependency: Dependency

  constructor(dependency: Dependency, request: Request, resume: (answer: Answer) => void, now: number) {
    this.dependency = dependency
    this.request = request
    this.resume = resume
    this.slowdown = request.slowdown
    this.arrivedAt = now
  }

  moveTo(line: LinkedList<Attempt> | undefined): void {
    if (this.place) this.line?.leave(this.place)
    this.line = line
    this.place = line?.join(this)
  }

  fire(): void {
    if (this.returning) this.dependency.deliver(this)
    else this.dependency.finish(this)
  }
}

/** A pool of workers behind a network and a quota. What they cannot start waits in a queue, or slows down the rest. */
export class Dependency {
  /** Attempts that a caller is waiting on. */
  inFlight = 0
  readonly queue: LinkedList<Attempt> = new LinkedList()
  readonly working: LinkedList<Attempt> = new LinkedList()
  private readonly time: VirtualTime
  private readonly chance: Chance
  private behaviour: Behaviour
  private readonly shared: SharedWorkers
  private readonly quotas = new Map<QuotaRule, Quota>()

  constructor(time: VirtualTime, chance: Chance, behaviour: Behaviour) {
    this.time = time
    this.chance = chance
    this.behaviour = behaviour
    this.shared = new SharedWorkers(time)
    this.change(behaviour)
  }

  /** Work that has started keeps the latency that it drew, and its worker even if the pool shrinks. */
  change(behaviour: Behaviour): void {
    const { quota } = this.behaviour
    if (quota && quota !== behaviour.quota) this.quotas.delete(quota)
    this.behaviour = behaviour
    this.shared.resize(behaviour.workers, behaviour.thrash)
    if (behaviour.down) {
      for (const attempt of [...this.working.toArray(), ...this.queue.toArray()]) {
        this.stopWork(attempt)
        this.answerIn(0, attempt, brokenConnection)
      }
    }
    this.startWork()
  }

  /** `onSend` runs each time that the effect does, once the attempt is counted in `inFlight`. */
  call(request: Request, onSend: () => void): Effect.Effect<Request, DependencyError> {
    return Effect.callback((resume) => {
      const attempt = new Attempt(this, request, resume, this.time.now)
      this.inFlight++
      onSend()
      this.admit(attempt, request.trouble)
      return Effect.sync(() => this.abandon(attempt))
    })
  }

  finish(attempt: Attempt): void {
    this.stopWork(attempt)
    this.startWork()
    // A constant delay has the same effect wherever it falls, so the answer bears the whole round trip.
    const { network } = this.behaviour
    attempt.returning = network > 0 && attempt.request !== undefined
    if (attempt.returning) this.time.set(attempt, this.time.now + network)
    else this.deliver(attempt)
  }

  deliver(attempt: Attempt): void {
    const { request, resume, answer } = attempt
    if (request === undefined || resume === undefined) return
    this.forgetCaller(attempt)
    resume(answer ?? Exit.succeed(request))
  }

  private admit(attempt: Attempt, own: OwnTrouble): void {
    const { behaviour } = this
    const { down, queue } = behaviour
    const { hangs = behaviour.hangs, failures = behaviour.failures, quota = behaviour.quota } = own
    if (!down && this.happens(hangs)) return
    const quotaWait = down || quota === undefined ? 0 : this.charge(quota)
    if (failures && this.happens(failures.rate)) attempt.answer = failure(failures.status, failures.retryAfter)

    if (down) this.answerIn(refusalMillis, attempt, refusedConnection)
    else if (quotaWait > 0)
      this.answerIn(refusalMillis, attempt, quota?.retryAfter ? failure(429, quotaWait) : quotaSpent)
    else if (attempt.answer && failures?.after !== undefined) this.answerIn(failures.after, attempt, attempt.answer)
    else if (this.hasRoom) this.work(attempt)
    else if (this.queue.size < queue && !this.shares) attempt.moveTo(this.queue)
    else this.answerIn(refusalMillis, attempt, queueFull)
  }

  private get shares(): boolean {
    return this.behaviour.whenBusy === "share"
  }

  private get hasRoom(): boolean {
    return this.working.size < this.behaviour.workers + (this.shares ? this.behaviour.queue : 0)
  }

  private charge(rule: QuotaRule): number {
    const quota = this.quotas.get(rule) ?? new Quota(rule, this.time.now)
    this.quotas.set(rule, quota)
    return quota.take(this.time.now)
  }

  private answerIn(millis: number, attempt: Attempt, answer: Answer): void {
    attempt.answer = answer
    this.time.set(attempt, this.time.now + millis)
  }

  private startWork(): void {
    while (this.queue.first !== undefined && this.hasRoom) this.work(this.queue.first)
  }

  private work(attempt: Attempt): void {
    const { latency, slowdown, tail } = this.behaviour
    const stall = tail && this.happens(tail.rate) ? tail.factor : 1
    attempt.moveTo(this.working)
    attempt.request?.waited(this.time.now - attempt.arrivedAt)
    const work = latency.draw(this.chance) * slowdown * attempt.slowdown * stall
    if (this.shares) attempt.job = this.shared.add(work, () => this.finish(attempt))
    else this.time.set(attempt, this.time.now + work)
  }

  private stopWork(attempt: Attempt): void {
    attempt.moveTo(undefined)
    if (attempt.job) this.shared.remove(attempt.job)
    attempt.job = undefined
  }

  private abandon(attempt: Attempt): void {
    if (attempt.request === undefined) return
    this.forgetCaller(attempt)
    if (attempt.line !== undefined && !this.behaviour.cancels) return
    this.time.cancel(attempt)
    this.finish(attempt)
  }

  private forgetCaller(attempt: Attempt): void {
    attempt.request = undefined
    attempt.resume = undefined
    this.inFlight--
  }

  private happens(rate: number): boolean {
    return rate > 0 && this.chance() < rate
  }
}
