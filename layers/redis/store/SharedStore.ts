import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Redis from "effect/persistence/Redis"
import type * as Scheduler from "effect/Scheduler"
import { makeTimer, nowOf } from "../../../src/extend/Pattern.ts"
import { LinkedList, Timers } from "../core.ts"
import { pingKey } from "../keys.ts"
import type { Settings } from "../settings.ts"
import type { Script } from "./script.ts"

/** When a script ran, on both clocks. */
export interface Moment {
  /** In microseconds. */
  readonly redisTime: number
  /** This process's time when the reply came. It is a little after `redisTime`, so waits computed from it err long. */
  readonly at: number
}

export interface Reply extends Moment {
  readonly lines: ReadonlyArray<string>
}

export interface StoreCounts {
  /** Commands sent for limits, breakers and health checks. */
  commands: number
  /** Those that failed or timed out. */
  failures: number
  /** Rate-limit decisions made without Redis. */
  localDecisions: number
}

/**
 * Runs scripts in Redis under a timeout. The first failure marks Redis as down, and only the health checks of `monitor`
 * mark it up again, so that no call waits for a Redis that is failing.
 */
export class SharedStore {
  readonly settings: Settings
  readonly counts: StoreCounts = { commands: 0, failures: 0, localDecisions: 0 }
  readonly timers: Timers
  /** The Layer's context, which gives background work its clock, random numbers and logger. */
  readonly context: Context.Context<never>
  /** Open while Redis is away. */
  readonly whileDown: Latch.Latch = Latch.makeUnsafe(true)
  up = false
  markedUpAt: number = Number.NEGATIVE_INFINITY
  lastFailure: unknown = undefined
  /** A key of the command that failed last. In a cluster, it is the node of this key that has to come back. */
  lastFailedKey: string | undefined = undefined
  lastReplyAt = Number.NEGATIVE_INFINITY
  private readonly redis: Redis.Redis["Service"]
  private readonly clock: Clock.Clock
  private readonly dispatcher: Scheduler.SchedulerDispatcher
  /** For each command that awaits its reply, a function that abandons it. */
  private readonly unanswered = new LinkedList<() => void>()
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

  /** Runs the task after the fibers that are ready now. */
  soon(task: () => void): void {
    this.dispatcher.scheduleTask(task, 0)
  }

  fork(effect: Effect.Effect<void>): void {
    Effect.runForkWith(this.context)(effect)
  }

  markUp(): void {
    this.up = true
    this.markedUpAt = this.now()
    this.whileDown.closeUnsafe()
  }

  readonly close: Effect.Effect<void> = Effect.sync(() => {
    this.up = false
    this.timers.stopIfIdle()
  })

  /** Calls `onReply` once, never synchronously. After a failure or the timeout it gets nothing, and `up` is false. */
  runScript(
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
    const stopWaiting = this.startTimeout(sentAt, () => ended || this.fail(`no answer in ${timeout} ms`, keys))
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
        onReply({ lines, redisTime, at: this.lastReplyAt })
      } else if (mayResend) {
        // The script refused the command as late, yet Redis answers. So this process paused, or Redis's clock stepped.
        finish()
        this.runScript(script, keys, request, onReply, false)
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

  /** Marks Redis as down and abandons every command, so that no call waits for more than one timeout. */
  private fail(failure: unknown, keys: ReadonlyArray<string>): void {
    this.lastFailedKey = keys[0]
    this.lastFailure = failure
    this.up = false
    this.soon(() => this.up || this.whileDown.openUnsafe())
    for (const giveUp of this.unanswered.toArray()) giveUp()
  }

  private setClock(redisTime: number, sentAt: number): void {
    this.offset = redisTime / 1000 - sentAt
    this.lastReplyAt = this.now()
  }

  /**
   * A busy process must not be taken for a slow Redis: the client may write a command only in the next turn of the
   * event loop, and timers run before sockets are read. So the timeout is three timers in a row, of which one long turn
   * can use up only one, and sockets are read once more after the last.
   */
  private startTimeout(from: number, giveUp: () => void): () => void {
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
