import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Redis from "effect/persistence/Redis"
import type * as Scheduler from "effect/Scheduler"
import { nowOf } from "../../../schedules/internal/time.ts"
import { makeTimer, Timers } from "../../../src/internal/time/Timers.ts"
import type { Settings } from "../settings.ts"
import type { Script } from "./script.ts"

/** When a script ran, on both clocks. */
export interface Moment {
  /** In microseconds. */
  readonly redisTime: number
  /** Our time when the reply came. Taking the two as one instant errs on the late, safe side. */
  readonly at: number
}

export interface Reply extends Moment {
  readonly lines: ReadonlyArray<string>
}

export interface LinkCounts {
  /** Commands sent for limits, breakers and health checks. */
  commands: number
  /** Those that failed or timed out. */
  failures: number
  /** Rate-limit decisions made without Redis. */
  localDecisions: number
}

/**
 * The way to Redis, with its own timeout and breaker. The first failure opens that breaker, and only the checks of
 * `keepUp` close it, so no caller is ever a probe.
 */
export class Link {
  readonly settings: Settings
  readonly counts: LinkCounts = { commands: 0, failures: 0, localDecisions: 0 }
  readonly timers: Timers
  /** The Layer's own, which lends background work its clock, chance and logger. */
  readonly context: Context.Context<never>
  /** Open while Redis is away. */
  readonly lost: Latch.Latch = Latch.makeUnsafe(true)
  up = false
  lastFailure: unknown = undefined
  heardAt = Number.NEGATIVE_INFINITY
  private readonly redis: Redis.Redis["Service"]
  private readonly clock: Clock.Clock
  private readonly dispatcher: Scheduler.SchedulerDispatcher
  /** Redis's clock minus ours, in milliseconds. It is never too small, and too large by at most a round trip. */
  private offset = 0

  constructor(redis: Redis.Redis["Service"], settings: Settings, fiber: Fiber.Fiber<unknown, unknown>) {
    this.redis = redis
    this.settings = settings
    this.context = fiber.context
    this.clock = fiber.getRef(Clock.Clock)
    this.timers = Timers.of(this.clock, fiber)
    this.dispatcher = fiber.cache.scheduler.makeDispatcher()
  }

  now(): number {
    return nowOf(this.clock)
  }

  /** An instant of ours on Redis's clock, in milliseconds. */
  toRedisTime(at: number): number {
    return at + this.offset
  }

  /** Runs the task once the work that is ready now has had its turn. */
  soon(task: () => void): void {
    this.dispatcher.scheduleTask(task, 0)
  }

  fork(effect: Effect.Effect<void>): void {
    Effect.runForkWith(this.context)(effect)
  }

  restore(): void {
    this.up = true
    this.lost.closeUnsafe()
  }

  readonly close: Effect.Effect<void> = Effect.sync(() => {
    this.up = false
    this.timers.stopIfIdle()
  })

  /** Calls `onReply` once, later: with the reply or, by the timeout, with nothing, and then the link is down. */
  ask(
    script: Script,
    keys: ReadonlyArray<string>,
    request: unknown,
    onReply: (reply: Reply | undefined) => void,
    mayResend = true
  ): void {
    const { timeout } = this.settings
    const sentAt = this.now()
    const notAfter = Math.ceil(this.toRedisTime(sentAt + timeout) * 1000)
    this.counts.commands++
    const command = Effect.runForkWith(this.context)(this.redis.eval(script)(keys, notAfter, JSON.stringify(request)))
    let ended = false
    const fail = (failure: unknown): void => {
      this.counts.failures++
      this.lastFailure = failure
      this.up = false
      this.soon(() => this.up || this.lost.openUnsafe())
      onReply(undefined)
    }
    const stopWaiting = this.patiently(sentAt, () => {
      if (ended) return
      ended = true
      command.interruptUnsafe()
      fail(`no answer in ${timeout} ms`)
    })
    const receive = ([time, ...lines]: ReadonlyArray<string>): void => {
      this.setClock(Number(time), sentAt)
      if (lines.length > 0) onReply({ lines, redisTime: Number(time), at: this.heardAt })
      // Redis answers, so it was a long pause of ours, or a step of its clock, that made the command late.
      else if (mayResend) this.ask(script, keys, request, onReply, false)
      else fail("commands arrive too late")
    }
    const end = (exit: Exit.Exit<string, Redis.RedisError>): void => {
      if (ended) return
      ended = true
      stopWaiting()
      if (Exit.isSuccess(exit)) receive(String(exit.value).split("\n"))
      else fail(Cause.squash(exit.cause))
    }
    const atOnce = command.pollUnsafe()
    if (atOnce) this.soon(() => end(atOnce))
    else command.addObserver(end)
  }

  /** Loads the script and reads Redis's clock, with no timeout. */
  prepare(script: Script): Effect.Effect<void, Redis.RedisError> {
    return Effect.suspend(() => {
      const sentAt = this.now()
      return Effect.map(this.redis.eval(script)([], 0, ""), (time) => this.setClock(Number(time), sentAt))
    })
  }

  private setClock(redisTime: number, sentAt: number): void {
    this.offset = redisTime / 1000 - sentAt
    this.heardAt = this.now()
  }

  /**
   * A pause of this process is not Redis's fault, yet after one the timers run before the sockets are read. So the
   * timeout passes in two halves, of which a pause can use up only one, and ends with a last look at the sockets.
   */
  private patiently(from: number, giveUp: () => void): () => void {
    const half = this.settings.timeout / 2
    let halvesLeft = 2
    const timer = makeTimer(() => {
      if (--halvesLeft === 0) this.soon(giveUp)
      else this.timers.set(timer, this.now() + half, this.now())
    })
    this.timers.set(timer, from + half, from)
    return () => this.timers.cancel(timer)
  }
}
