import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Tone } from "../../charts/index.ts"
import { isChange, type RecentEvent } from "../events/Journal.ts"
import { type Diagnosis, evidenceMillis, type Level, levels, needsAttention } from "../health/Diagnosis.ts"
import { circuitsNotClosed } from "../watch/breakers.ts"
import type { Observer, WatchedComponent, WatchedPolicy } from "../watch/Observer.ts"
import type { Components } from "../watch/readings.ts"
import { componentPanels } from "./componentPanels.ts"
import { Durations } from "./Durations.ts"
import { lineOf } from "./eventLines.ts"
import { History } from "./History.ts"
import { policyPanel, type Reading } from "./policyPanel.ts"
import type { View } from "./view.ts"

export interface Query {
  /** The row to show in detail. */
  readonly id: string | undefined
  readonly onlyItsEvents: boolean
  readonly onlyChanges: boolean
}

/** Of what became of calls. Changes of state are all shown, however old. */
const eventsShown = 30

const tones: Record<Level, Tone> = { critical: "red", warning: "amber", notice: "blue", ok: "green", idle: "grey" }

/** Healthy and idle rank alike, so that rows stay where they are as calls come and go. */
const rankOf = ({ level }: Diagnosis): number => levels.indexOf(level === "idle" ? "ok" : level)

type Subject = WatchedPolicy | WatchedComponent

interface Entry {
  readonly id: string
  readonly history: Pick<History<never>, "sample" | "row" | "detail">
  readonly stop?: () => void
}

/** Keeps the history of everything that the observer watches, and makes the page's view of it. */
class Dashboard {
  private readonly observer: Observer
  private readonly censor: (event: RecentEvent) => RecentEvent
  private readonly entries = new Map<Subject, Entry>()
  private readonly ids = new Set<string>()
  private time = 0

  constructor(observer: Observer, censor: (event: RecentEvent) => RecentEvent) {
    this.observer = observer
    this.censor = censor
  }

  sample(): void {
    const { policies, components } = this.observer
    const moment = this.observer.moment()
    this.time = Math.max(this.time + 0.001, moment.time / 1000)
    for (const { history } of this.entries.values()) history.sample(moment.now, this.time)
    // A component's trouble dates from when it was first looked at.
    for (const { diagnose } of components) diagnose()
    this.follow([...[...policies.values()].filter(({ metrics }) => metrics), ...components])
  }

  view({ id, onlyItsEvents, onlyChanges }: Query): View {
    const { policies, components, recent, startedAt } = this.observer
    const { now, time } = this.observer.moment()
    const all = [...policies.values(), ...components].map((subject) => ({ subject, health: subject.diagnose() }))
    const listed = all
      .flatMap(({ subject, health }) => {
        const entry = this.entries.get(subject)
        const heading = { name: subject.name, status: { label: health.label, tone: tones[health.level] } }
        return entry ? { ...entry, subject, health, heading: { id: entry.id, ...heading } } : []
      })
      .sort((a, b) => rankOf(a.health) - rankOf(b.health))
    const shown = listed.find((entry) => entry.id === id) ?? listed[0]
    const events = (onlyItsEvents ? shown?.subject.journal.own : recent)?.latest() ?? []
    const others = new Set(onlyChanges ? [] : events.filter((event) => !isChange(event)).slice(-eventsShown))
    const isForced = ({ state }: { readonly state: string }) => state === "ForcedOpen" || state === "Disabled"
    return {
      time,
      startedAt,
      troubled: all.filter(({ health }) => needsAttention(health)).length,
      total: all.length,
      forced: [...policies.keys()].flatMap((policy) =>
        circuitsNotClosed(policy, now).some(isForced) ? policy.name : []
      ),
      rows: listed.map(({ heading, health, history }) => ({
        ...heading,
        trouble: needsAttention(health) ? health.what : undefined,
        ...history.row()
      })),
      detail: shown && { ...shown.heading, health: shown.health, ...shown.history.detail(this.time) },
      events: events
        .filter((event) => isChange(event) || others.has(event))
        .map(this.censor)
        .map(lineOf)
        .reverse()
    }
  }

  /** Keeps an entry for each of these, and for nothing else. */
  follow(subjects: ReadonlyArray<Subject>): void {
    const present = new Set(subjects)
    for (const [subject, { id, stop }] of this.entries) {
      if (present.has(subject)) continue
      stop?.()
      this.ids.delete(id)
      this.entries.delete(subject)
    }
    for (const subject of subjects) {
      if (this.entries.has(subject)) continue
      const entry = "watch" in subject ? this.policyEntry(subject) : this.componentEntry(subject)
      this.entries.set(subject, { id: this.claimId(subject.name), ...entry })
    }
  }

  private policyEntry({ watch }: WatchedPolicy): Omit<Entry, "id"> {
    const durations = new Durations()
    const take = (): Reading => {
      const reading = watch.read()
      const declared = watch.patternSamples(reading)
      return {
        ...reading,
        declared,
        values: new Map(declared.flatMap(({ samples }) => samples.map(({ id, value }) => [id, value]))),
        latency: durations.take(),
        experience: watch.recent.experience(watch.now() - evidenceMillis)
      }
    }
    return { history: new History(policyPanel, take, watch.now()), stop: watch.durations.listen(durations.add) }
  }

  private componentEntry<Kind extends keyof Components>({ component }: WatchedComponent<Kind>): Omit<Entry, "id"> {
    const take = (): Components[Kind] => ({ ...component.read() })
    return { history: new History(componentPanels[component.kind], take, this.observer.moment().now) }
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
