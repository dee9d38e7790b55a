import { LinkedList } from "../core.ts"

/** A timeout passes in this many ticks. However long this process pauses, that uses up only one. */
const ticksInTimeout = 4

/** The timeouts of one client's commands, on one timer, since a timer for each costs much of a round trip. */
export class Watchdog {
  private readonly tickMillis: number
  private readonly watched = new LinkedList<{ readonly since: number; readonly expire: () => void }>()
  private ticks = 0
  private timer: NodeJS.Timeout | undefined = undefined

  constructor(timeout: number) {
    this.tickMillis = timeout / ticksInTimeout
  }

  /** Calls `onTimeout` after the timeout and at most a tick more, unless the function that it returns is called first. */
  watch(onTimeout: () => void): () => void {
    let watching = true
    const cancel = (): void => {
      if (watching) this.watched.leave(place)
      watching = false
    }
    const expire = (): void => {
      cancel()
      onTimeout()
    }
    const place = this.watched.join({ since: this.ticks, expire })
    this.timer ??= this.nextTick()
    return cancel
  }

  /** Timers run before sockets are read, so each tick waits for that. An open socket keeps the process alive. */
  private nextTick(): NodeJS.Timeout {
    return setTimeout(() => setImmediate(() => this.tick()), this.tickMillis).unref()
  }

  private tick(): void {
    const { watched } = this
    this.ticks++
    while (watched.first && this.ticks - watched.first.since > ticksInTimeout) watched.first.expire()
    this.timer = watched.size > 0 ? this.nextTick() : undefined
  }
}
