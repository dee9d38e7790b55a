import { Heap, type HeapNode } from "../../internal/collections/Heap.ts"
import { makeTimer } from "../../internal/time/Timers.ts"
import type { Timer, VirtualTime } from "./VirtualTime.ts"

/** `at` is the `progress` at which it is done. */
export interface Job extends HeapNode {
  readonly done: () => void
}

/**
 * Workers that divide their time between all jobs, as a CPU does. With more jobs than workers, each runs at
 *
 *     speed = 1 / (crowding × (1 + thrash × (crowding − 1))),  where crowding = jobs / workers
 */
export class SharedWorkers {
  private readonly time: VirtualTime
  private readonly jobs = new Heap<Job>()
  private readonly timer: Timer = makeTimer(() => this.jobs.first?.done())
  private workers = 1
  private thrash = 0
  /** The work that a job would have had, had it been there from the start. All jobs gain the same, so one sum does. */
  private progress = 0
  private updatedAt = 0
  private added = 0

  constructor(time: VirtualTime) {
    this.time = time
  }

  resize(workers: number, thrash: number): void {
    this.update(() => {
      this.workers = workers
      this.thrash = thrash
    })
  }

  /** `done` must `remove` the job. */
  add(work: number, done: () => void): Job {
    const job = { at: 0, order: this.added++, index: -1, done }
    this.update(() => this.jobs.set(job, this.progress + work))
    return job
  }

  remove(job: Job): void {
    this.update(() => this.jobs.delete(job))
  }

  private get speed(): number {
    const crowding = Math.max(1, this.jobs.size / this.workers)
    return 1 / (crowding * (1 + this.thrash * (crowding - 1)))
  }

  private update(change: () => void): void {
    const { now } = this.time
    this.progress += (now - this.updatedAt) * this.speed
    this.updatedAt = now
    change()
    const next = this.jobs.first
    if (next) this.time.set(this.timer, now + (next.at - this.progress) / this.speed)
    else this.time.cancel(this.timer)
  }
}
