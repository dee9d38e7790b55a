import * as Context from "effect/Context"
import * as References from "effect/References"
import type { PolicyEvent } from "../../../src/Events.ts"
import type { Origin } from "../../../src/internal/Hub.ts"
import { type Description, describe } from "./describe.ts"
import { shorten, typeOfError, typeOfExit } from "./errors.ts"

/** An event as plain data, or a run of like ones. It holds no value or error of a call, so it keeps none alive. */
export interface RecentEvent extends Description {
  readonly type: PolicyEvent["_tag"]
  readonly policy: string
  /** Undefined if the run's events had different keys. */
  readonly key: string | undefined
  /** How many events it stands for. The other fields describe the first. */
  readonly count: number
  /** In epoch milliseconds. */
  readonly time: number
  readonly lastTime: number
  readonly correlationId: string | undefined
}

type Entry = { -readonly [Field in keyof RecentEvent]: RecentEvent[Field] }

export const correlationIdOf = (origin: Origin | undefined): string | undefined => {
  const id = origin && Context.get(origin.context, References.CurrentLogAnnotations).correlationId
  return typeof id === "string" ? id : undefined
}

/** The latest entries, oldest first. */
export class Recent {
  private readonly capacity: number
  private readonly entries: Array<RecentEvent> = []

  constructor(capacity: number) {
    this.capacity = capacity
  }

  add(entry: RecentEvent): void {
    if (this.entries.push(entry) > this.capacity) this.entries.shift()
  }

  latest(count = this.capacity): Array<RecentEvent> {
    return this.entries.slice(-count).map((entry) => ({ ...entry }))
  }
}

const keptPerPolicy = 50
const runMillis = 10_000

/** What events must have in common to be counted as one run. Transitions and reloads each stand alone. */
const likenessOf = (event: PolicyEvent): string | undefined => {
  switch (event._tag) {
    case "Transition":
    case "Reloaded":
      return undefined
    case "Refused":
      return event.error._tag
    case "Expired":
    case "FellBack":
      return `${event._tag} ${typeOfError(event.error)}`
    case "Hedged":
      return event._tag
    case "LimitChanged":
      return `${event._tag} ${event.reason}`
    case "Retrying":
      return `${event._tag} ${typeOfExit(event.exit)}`
    case "RetryStopped":
      return `${event._tag} ${event.reason} ${typeOfExit(event.exit)}`
  }
}

/** One policy's recent events. Like ones are counted together, so that a flood of refusals cannot push out its cause. */
export class Journal {
  readonly own: Recent = new Recent(keptPerPolicy)
  private readonly everyones: Recent
  private readonly runs = new Map<string, Entry>()

  constructor(everyones: Recent) {
    this.everyones = everyones
  }

  add(event: PolicyEvent, origin: Origin | undefined, time: number): void {
    const likeness = likenessOf(event)
    const run = likeness === undefined ? undefined : this.runs.get(likeness)
    if (run !== undefined && time >= run.time && time - run.time < runMillis) {
      run.count++
      run.lastTime = time
      if (run.key !== event.key) run.key = undefined
      // Of a run of moves, it is where the limit ended up that matters.
      if (event._tag === "LimitChanged")
        Object.assign(run, describe({ ...event, from: Number(run.details.from) }, origin))
      return
    }
    const entry: Entry = {
      type: event._tag,
      policy: event.policy,
      key: event.key && shorten(String(event.key)),
      count: 1,
      time,
      lastTime: time,
      correlationId: correlationIdOf(origin),
      ...describe(event, origin)
    }
    // What follows a transition is listed after it.
    if (likeness === undefined || this.runs.size >= keptPerPolicy) this.runs.clear()
    if (likeness !== undefined) this.runs.set(likeness, entry)
    this.own.add(entry)
    this.everyones.add(entry)
  }
}
