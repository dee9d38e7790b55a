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
import { Line } from "../../../src/internal/collections/Line.ts"
import { makeTimer, Timers } from "../../../src/internal/time/Timers.ts"
import { pingKey } from "../keys.ts"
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
  /** A key of the command that failed last. In a cluster, it is the node of this key that has to come back. */
  lastFailedKey: string | undefined = undefined
  heardAt = Number.NEGATIVE_INFINITY
  private readonly redis: Redis.Redis["Service"]
  private readonly clock: Clock.Clock
  private readonly dispatcher: Scheduler.SchedulerDispatcher
  /** For each command that is out, how to give it up. */
  private readonly unanswered = new Line<() => void>()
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
    const finish = (): void => {
      ended = true
      stopWaiting()
      this.unanswered.leave(place)
    }
    const place = this.unanswered.join(() => {
      if (ended) return
      finish()
      command.interruptUnsafe()
      this.counts.failures++
      onReply(undefined)
    })
    const stopWaiting = this.patiently(sentAt, () => ended || this.fail(`no answer in ${timeout} ms`, keys))
    const end = (exit: Exit.Exit<string, Redis.RedisError>): void => {
      if (ended) return
      if (Exit.isSuccess(exit)) receive(String(exit.value).split("\n"))
      else this.fail(Cause.squash(exit.cause), keys)
    }
    const receive = (lines: Array<string>): void => {
      const redisTime = Number(lines.shift())
      this.setClock(redisTime, sentAt)
      if (lines.length > 0) {
        finish()
        onReply({ lines, redisTime, at: this.heardAt })
      } else if (mayResend) {
        // Redis answers, so it was a pause of ours, or a step of its clock, that made the command late.
        finish()
        this.ask(script, keys, request, onReply, false)
      } else this.fail("commands arrive too late", keys)
    }
    const atOnce = command.pollUnsafe()
    if (atOnce) this.soon(() => end(atOnce))
    else command.addObserver(end)
  }

  /** Loads the script and reads Redis's clock, with no timeout. Some servers refuse a script that names no key. */
  prepare(script: Script): Effect.Effect<void, Redis.RedisError> {
    return Effect.suspend(() => {
      const sentAt = this.now()
      const keys = [pingKey(this.settings.prefix, this.lastFailedKey)]
      return Effect.map(this.redis.eval(script)(keys, 0, ""), (time) => this.setClock(Number(time), sentAt))
    })
  }

  /** Gives up every command, or a call that has waited for one could go on to wait for a later one. */
  private fail(failure: unknown, keys: ReadonlyArray<string>): void {
    this.lastFailedKey = keys[0]
    this.lastFailure = failure
    this.up = false
    this.soon(() => this.up || this.lost.openUnsafe())
    for (const giveUp of this.unanswered.toArray()) giveUp()
  }

  private setClock(redisTime: number, sentAt: number): void {
    this.offset = redisTime / 1000 - sentAt
    this.heardAt = this.now()
  }

  /**
   * A busy process is not Redis's fault, yet the client may write a command only in the next turn of the event loop,
   * and timers run before sockets are read. So the timeout passes in thirds, of which a turn can use up only one. That
   * leaves Redis the last at least, and it ends with a look at the sockets.
   */
  private patiently(from: number, giveUp: () => void): () => void {
    const third = this.settings.timeout / 3
    let thirdsLeft = 3
    const timer = makeTimer(() => {
      if (--thirdsLeft === 0) this.soon(giveUp)
      else this.timers.set(timer, this.now() + third, this.now())
    })
    this.timers.set(timer, from + third, from)
    return () => this.timers.cancel(timer)
  }
}
