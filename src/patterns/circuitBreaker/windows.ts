// What a breaker remembers of recent calls.
import { Ring } from "../../internal/collections/Ring.ts"
import type { WindowSettings } from "./options.ts"

export interface Time {
  now(): number
}

const failedBit = 1
const slowBit = 2

/** How one call went, as a number from 0 to 3. */
type Mark = number

export const markOf = (failed: boolean, slow: boolean): Mark => (failed ? failedBit : 0) | (slow ? slowBit : 0)

const succeeded = markOf(false, false)
const failed = markOf(true, false)

/** Counts that never expire, as those of probes. Each kind of window adds its own way of forgetting. */
export class Window {
  calls = 0
  failed = 0
  slow = 0
  slowFailed = 0

  add(mark: Mark, _shape: WindowSettings, _time: Time): void {
    this.count(mark, 1)
  }

  /** Forgets what has grown too old. */
  expire(_shape: WindowSettings, _time: Time): void {}

  /** Turns a recent success into a failure. */
  amend(shape: WindowSettings, time: Time): void {
    this.add(failed, shape, time)
  }

  protected count(mark: Mark, times: number): void {
    this.calls += times
    if (mark & failedBit) this.failed += times
    if (mark & slowBit) this.slow += times
    if (mark === (failedBit | slowBit)) this.slowFailed += times
  }
}

const markIn = (entry: number): Mark => entry & 3

/** The last `calls` calls, none older than `time`. Each is one number: its millisecond and its mark. */
class LastCalls extends Window {
  private readonly entries = new Ring()

  override add(mark: Mark, shape: WindowSettings, time: Time): void {
    const size = shape.calls as number
    while (this.entries.size >= size) this.count(markIn(this.entries.shift()), -1)
    this.entries.push((shape.time === undefined ? 0 : Math.floor(time.now()) * 4) + mark, size)
    this.count(mark, 1)
    this.expire(shape, time)
  }

  override expire(shape: WindowSettings, time: Time): void {
    if (shape.time === undefined) return
    const oldest = Math.floor(time.now() - shape.time) * 4
    while (this.entries.size > 0 && this.entries.get(0) < oldest) this.count(markIn(this.entries.shift()), -1)
  }

  override amend(shape: WindowSettings, time: Time): void {
    for (let position = this.entries.size - 1; position >= Math.max(0, this.entries.size - 100); position--) {
      const entry = this.entries.get(position)
      if (markIn(entry) !== succeeded) continue
      this.entries.set(position, entry + failed)
      this.failed++
      return
    }
    super.amend(shape, time)
  }
}

const bucketSlots = 5

/** Every call of the last `time`. A bucket is five numbers in a row: its start, and a count for each mark. */
class LastSpan extends Window {
  private readonly buckets = new Ring()

  override add(mark: Mark, shape: WindowSettings, time: Time): void {
    this.expire(shape, time)
    const start = this.bucketStart(shape, time)
    if (this.buckets.size === 0 || this.buckets.get(this.buckets.size - bucketSlots) < start) {
      for (const slot of [start, 0, 0, 0, 0]) this.buckets.push(slot)
    }
    this.countIn(this.buckets.size - bucketSlots, mark, 1)
  }

  override expire(shape: WindowSettings, time: Time): void {
    const expired = this.bucketStart(shape, time) - (shape.time as number)
    while (this.buckets.size > 0 && this.buckets.get(0) <= expired) {
      this.buckets.shift()
      for (let mark = 0; mark < 4; mark++) this.count(mark, -this.buckets.shift())
    }
  }

  override amend(shape: WindowSettings, time: Time): void {
    let bucket = this.buckets.size - bucketSlots
    while (bucket >= 0 && this.buckets.get(bucket + 1 + succeeded) === 0) bucket -= bucketSlots
    if (bucket >= 0) this.countIn(bucket, succeeded, -1)
    super.amend(shape, time)
  }

  /** Whole seconds, as in Resilience4j, unless that would be too coarse or make more than 3,600 buckets. */
  private bucketStart(shape: WindowSettings, time: Time): number {
    const span = shape.time as number
    const width = span % 1000 === 0 ? Math.max(1000, span / 3600) : span / 20
    return Math.floor(time.now() / width) * width
  }

  private countIn(bucket: number, mark: Mark, times: number): void {
    this.buckets.set(bucket + 1 + mark, this.buckets.get(bucket + 1 + mark) + times)
    this.count(mark, times)
  }
}

/** The run of bad calls since the last good one. */
class Streak extends Window {
  private failedBeforeSuccess = 0

  override add(mark: Mark): void {
    if (mark !== succeeded) {
      this.count(mark, 1)
      return
    }
    this.failedBeforeSuccess = this.failed
    this.calls = this.failed = this.slow = this.slowFailed = 0
  }

  override amend(): void {
    this.count(failed, this.failedBeforeSuccess + 1)
    this.failedBeforeSuccess = 0
  }
}

const kindOf = (shape: WindowSettings): typeof Window =>
  shape.consecutive !== undefined ? Streak : shape.calls !== undefined ? LastCalls : LastSpan

export const makeWindow = (shape: WindowSettings): Window => new (kindOf(shape))()

/** Whether a window's records still mean something under a new shape. */
export const fits = (window: Window, shape: WindowSettings): boolean => window.constructor === kindOf(shape)
