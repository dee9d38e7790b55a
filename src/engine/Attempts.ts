import type * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { firstError, isLocalRefusal } from "../internal/errors.ts"
import { discardAll, type Result } from "./Result.ts"

/** The attempts that a driver has made for one call. They keep the engine's promises, whatever the driver does. */
export class Attempts {
  succeeded = false
  /** Those that have ended and still hold a permit or a response. */
  private open: Array<Result> = []
  private lastStarted: Result | undefined = undefined
  private lastCounted: Result | undefined = undefined
  private over = false
  private running = 0
  private idle: Latch.Latch | undefined = undefined

  /** The attempt after which no other may start. */
  get final(): Result | undefined {
    return this.lastStarted?.forbidsRetry() === "NotIdempotent" ? this.lastStarted : undefined
  }

  /** Undefined if none is running. */
  awaitIdle(): Effect.Effect<void> | undefined {
    if (this.running === 0) return undefined
    this.idle ??= Latch.makeUnsafe()
    return this.idle.await
  }

  begin(): void {
    this.running++
  }

  /** Returns the closing of an attempt that has outlived its driver. */
  end(result: Result): Effect.Effect<void> | undefined {
    const { idle } = this
    const closing = this.over ? result.discard() : void this.add(result)
    this.running--
    this.idle = undefined
    idle?.openUnsafe()
    return closing
  }

  add(result: Result): void {
    if (result.started) this.lastStarted = result
    if (result.outcome !== "ignored") this.lastCounted = result
    if (result.outcome === "success") this.succeeded = true
    if (result.isOpen) this.open = [...this.open.filter(({ isOpen }) => isOpen), result]
  }

  /** What the call ends with, if its driver ends with `last`. */
  conclude(last: Result): Result {
    const { lastStarted, lastCounted } = this
    // A refusal promises that no attempt started, so once one has, the call ends as that attempt did.
    if (!last.started && lastStarted && isLocalRefusal(firstError(last.exit))) return lastStarted
    if (last.outcome !== "ignored" || (last.started && !last.abandoned)) return last
    // The call was cut short. What an earlier attempt showed still stands for the guards further out.
    const earlier = lastCounted ?? (last.started ? undefined : lastStarted)
    return earlier?.withExit(last.exit, earlier.reading, last.abandoned) ?? last
  }

  /** Frees every attempt but the one that the caller gets. */
  close(kept: Result): Effect.Effect<void> | undefined {
    this.over = true
    if (this.open.length === 0) return undefined
    const isHandedOver = ({ call, answer }: Result): boolean =>
      call === kept.call && !kept.abandoned && (kept.held || answer === kept.answer)
    return discardAll(this.open.filter((result) => !isHandedOver(result)))
  }
}
