import * as Context from "effect/Context"
import * as References from "effect/References"
import type { PolicyEvent } from "../../../src/Events.ts"
import type { Pattern } from "../../../src/extend/index.ts"
import { type Description, describe } from "./describe.ts"
import { printable, typeOfError, typeOfExit } from "./errors.ts"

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

export const correlationIdOf = (origin: Pattern.Origin | undefined): string | undefined => {
  const id = origin && Context.get(origin.context, References.CurrentLogAnnotations).correlationId
  return typeof id === "string" ? id : undefined
}

/** Whether it is a change of state, and not what became of some calls. */
export const isChange = ({ type, error }: RecentEvent): boolean =>
  type === "Transition" || type === "Reloaded" || (type === "Custom" && error === undefined)

const groupOf = (event: RecentEvent): "calls" | "probing" | "changes" | "patterns" => {
  if (!isChange(event)) return "calls"
  if (event.type === "Custom") return "patterns"
  const { from, to } = event.details
  return to === "HalfOpen" || (from === "HalfOpen" && to === "Open") ? "probing" : "changes"
}

/** The latest entries, oldest first. The largest group makes room, so a long incident does not push out its own start. */
export class Recent {
  private readonly capacity: number
  private readonly entries: Array<RecentEvent> = []
  private readonly sizes = { calls: 0, probing: 0, changes: 0, patterns: 0 }

  constructor(capacity: number) {
    this.capacity = capacity
  }

  add(entry: RecentEvent): void {
    const { entries, sizes } = this
    sizes[groupOf(entry)]++
    if (entries.push(entry) <= this.capacity) return
    const most = Math.max(...Object.values(sizes))
    const oldest = entries.findIndex((one) => sizes[groupOf(one)] === most)
    for (const gone of entries.splice(oldest, 1)) sizes[groupOf(gone)]--
  }

  latest(): Array<RecentEvent> {
    return this.entries.map((entry) => ({ ...entry }))
  }
}

const keptPerPolicy = 100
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
    default:
      // A pattern's news of one key, such as a target's ejection, is not news of another.
      return "error" in event
        ? typeOfError(event.error)
        : `${describe(event, undefined).summary} ${printable(event.key)}`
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

  add(event: PolicyEvent, origin: Pattern.Origin | undefined, time: number): void {
    const likeness = likenessOf(event)
    const run = likeness === undefined ? undefined : this.runs.get(likeness)
    if (run !== undefined && time >= run.time && time - run.time < runMillis) {
      run.count++
      run.lastTime = time
      if (run.key !== event.key && run.key !== undefined && run.key !== printable(event.key)) run.key = undefined
      // Of a run of moves, it is where the limit ended up that matters.
      if (event._tag === "LimitChanged")
        Object.assign(run, describe({ ...event, from: Number(run.details.from) }, origin))
      return
    }
    const entry: Entry = {
      type: event._tag,
      policy: event.policy,
      key: printable(event.key),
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
