import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { Recent, RecentEvent } from "../events/Journal.ts"
import type { Observer, Watched } from "../watch/Observer.ts"
import type { Component, Components } from "../watch/readings.ts"
import { keysNotClosed } from "../watch/state.ts"
import { componentPanels } from "./componentPanels.ts"
import { Durations } from "./Durations.ts"
import { lineOf } from "./eventLines.ts"
import { History } from "./History.ts"
import { LatestCalls } from "./LatestCalls.ts"
import { policyPanel } from "./policyPanel.ts"
import type { View } from "./view.ts"

const eventsShown = 50
const keysNamed = 3

interface Entry {
  readonly history: Pick<History<never>, "id" | "sample" | "row" | "detail">
  readonly events?: Recent
  readonly stop?: () => void
}

/** Keeps the history of everything that the observer watches, and makes the page's view of it. */
class Dashboard {
  private readonly observer: Observer
  private readonly censor: (event: RecentEvent) => RecentEvent
  private readonly entries = new Map<Watched | Component, Entry>()
  private readonly ids = new Set<string>()
  private time = 0

  constructor(observer: Observer, censor: (event: RecentEvent) => RecentEvent) {
    this.observer = observer
    this.censor = censor
  }

  sample(): void {
    const { clock } = this.observer
    const time = Math.max(this.time + 0.001, clock.currentTimeMillisUnsafe() / 1000)
    for (const { history } of this.entries.values()) history.sample(nowOf(clock), time)
    this.follow([...this.observer.policies.values(), ...this.observer.components])
    this.time = time
  }

  /** `onlyItsEvents` leaves out those of other policies than the one that is shown. */
  view(id: string | undefined, onlyItsEvents: boolean): View {
    const rows = Array.from(this.entries.values(), (entry) => ({ entry, row: entry.history.row() })).sort(
      (a, b) => b.row.status.severity - a.row.status.severity
    )
    const shown = (rows.find(({ row }) => row.id === id) ?? rows[0])?.entry
    const events = (onlyItsEvents ? shown?.events : this.observer.recent)?.latest(eventsShown) ?? []
    return {
      time: this.time * 1000,
      rows: rows.map(({ row }) => row),
      detail: shown?.history.detail(this.time),
      // Only up to the latest sample, so that they never contradict the state above them.
      events: events
        .filter(({ time }) => time / 1000 <= this.time)
        .map(this.censor)
        .map(lineOf)
        .reverse()
    }
  }

  /** Keeps an entry for each of these, and for nothing else. */
  follow(subjects: ReadonlyArray<Watched | Component>): void {
    const present = new Set(subjects)
    for (const [subject, { history, stop }] of this.entries) {
      if (present.has(subject)) continue
      stop?.()
      this.ids.delete(history.id)
      this.entries.delete(subject)
    }
    for (const subject of subjects) {
      if (this.entries.has(subject)) continue
      this.entries.set(subject, "watch" in subject ? this.policyEntry(subject) : this.componentEntry(subject))
    }
  }

  private policyEntry({ watch, journal }: Watched): Entry {
    const { clock } = this.observer
    const { name } = watch.engine
    const durations = new Durations()
    const latestCalls = new LatestCalls()
    const take = () => {
      const reading = watch.read()
      const troubled = reading.circuitBreaker?.state === "Closed" ? [] : keysNotClosed(watch, nowOf(clock))
      return {
        ...reading,
        latency: durations.take(),
        lastFailures: latestCalls.note(reading.tally, nowOf(clock)),
        troubledKeys: troubled.slice(0, keysNamed).map(({ key }) => key)
      }
    }
    const history = new History(this.claimId(name), name, policyPanel, take, nowOf(clock))
    return { history, events: journal.own, stop: watch.onDuration(durations.add) }
  }

  private componentEntry<Kind extends keyof Components>(component: Component<Kind>): Entry {
    const { kind, name } = component
    const take = (): Components[Kind] => ({ ...component.read() })
    return { history: new History(this.claimId(name), name, componentPanels[kind], take, nowOf(this.observer.clock)) }
  }

  /** The name itself where it is unique, so that a link to a policy outlives a restart. */
  private claimId(name: string): string {
    let id = name
    for (let copy = 2; this.ids.has(id); copy++) id = `${name} ${copy}`
    this.ids.add(id)
    return id
  }
}

/** Samples once a second, for the life of the scope. */
export const makeDashboard: (
  observer: Observer,
  censor: (event: RecentEvent) => RecentEvent
) => Effect.Effect<Pick<Dashboard, "view">, never, Scope.Scope> = Effect.fnUntraced(function* (observer, censor) {
  const dashboard = new Dashboard(observer, censor)
  const sample = Effect.sync(() => dashboard.sample()).pipe(
    Effect.catchCause((cause) => Effect.logError("The dashboard could not take its sample", cause))
  )
  yield* sample
  yield* Effect.addFinalizer(() => Effect.sync(() => dashboard.follow([])))
  yield* Effect.forkScoped(Effect.forever(Effect.delay(sample, "1 second")), { startImmediately: true })
  return dashboard
})
