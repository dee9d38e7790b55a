import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { PolicyEvent } from "../../../src/Events.ts"
import { Engine } from "../../../src/engine/Engine.ts"
import { Hub, type Origin } from "../../../src/internal/Hub.ts"
import type { Member } from "../../../src/internal/Registry.ts"
import { correlationIdOf, Journal, Recent } from "../events/Journal.ts"
import { Log, programAllowances } from "../events/Log.ts"
import { traceEvent } from "../events/spans.ts"
import { componentMetrics, looseMetrics } from "../metrics/components.ts"
import { Exporter } from "../metrics/Exporter.ts"
import type { Target } from "../metrics/NamedSeries.ts"
import { LastCall } from "./LastCall.ts"
import { PolicyWatch } from "./PolicyWatch.ts"
import type { Component, Components, LooseTally } from "./readings.ts"

/** A policy's event, with when it happened, in epoch milliseconds, and the correlation id of the call behind it. */
export type Event = PolicyEvent & { readonly time: number; readonly correlationId: string | undefined }

export interface Settings extends Target {
  readonly recentEvents: number
  readonly maxPolicies: number
  readonly logs: boolean
}

/** `millis` is how long the call behind a fallback took. */
type Report = (event: PolicyEvent, origin: Origin | undefined, millis?: number) => void

export interface Watched {
  readonly report: Report
  readonly watch: PolicyWatch
  readonly journal: Journal
}

type Scoped = Effect.Effect<void, never, Scope.Scope>

/** Runs `start` now, and what it returns when the scope closes. */
const during = (start: () => () => void): Scoped =>
  Effect.asVoid(Effect.acquireRelease(Effect.sync(start), Effect.sync))

const isComponent = (member: Member): member is Component =>
  Object.hasOwn(componentMetrics, member.kind) && "read" in member

/** Watches everything in a program: takes each event to where it is wanted, and knows what there is to show. */
export class Observer {
  readonly settings: Settings
  readonly clock: Clock.Clock
  readonly events: Hub<Event> = new Hub()
  readonly recent: Recent
  /** Every policy, whether or not it is among the `maxPolicies` that are in `policies`. */
  readonly engines: Set<Engine> = new Set()
  readonly policies: Map<Engine, Watched> = new Map()
  readonly components: Set<Component> = new Set()
  /** Events are stamped for the stream only while somebody is reading it. */
  subscribers = 0
  private readonly allowances = programAllowances()
  private readonly lastCall = new LastCall<Engine>()
  private warnedOfLimit = false

  constructor(settings: Settings) {
    this.settings = settings
    this.clock = Context.get(settings.context, Clock.Clock)
    this.recent = new Recent(settings.recentEvents)
  }

  watch(member: Member): Scoped {
    if (member instanceof Engine) return Effect.andThen(this.list(member), this.watchPolicy(member))
    return isComponent(member) ? this.watchComponent(member) : Effect.void
  }

  watchLoose(hub: Hub<PolicyEvent>): Scoped {
    return during(() => {
      const tally: LooseTally = { TimedOut: 0, DeadlineExceeded: 0, FellBack: 0 }
      const exporter = new Exporter(this.settings, "(no policy)", () => tally)
      exporter.export(looseMetrics())
      const report = this.reporter(new Journal(this.recent))
      const stop = hub.listen((event, origin) => {
        const behind =
          event._tag === "FellBack" ? this.lastCall.explain(event.error, origin, nowOf(this.clock)) : undefined
        const watched = behind && this.policies.get(behind.policy)
        if (watched) return watched.report({ ...event, policy: behind.policy.name }, origin, behind.millis)
        if (event._tag === "Expired") tally[event.error._tag]++
        if (event._tag === "FellBack") tally.FellBack++
        report(event, origin)
      })
      return () => {
        stop()
        exporter.close()
      }
    })
  }

  private list(engine: Engine): Scoped {
    return during(() => {
      this.engines.add(engine)
      return () => this.engines.delete(engine)
    })
  }

  private watchPolicy(engine: Engine): Scoped {
    const journal = new Journal(this.recent)
    if (this.policies.size >= this.settings.maxPolicies) {
      const listen = during(() => engine.events.listen(this.reporter(journal)))
      return Effect.andThen(this.warnOfLimit(engine.name), listen)
    }
    return during(() => {
      const watch = new PolicyWatch(engine, this.settings, this.clock, this.lastCall)
      const report = this.reporter(journal, watch)
      const stop = engine.events.listen((event, origin) => {
        if (event._tag !== "FellBack") return report(event, origin)
        report(event, origin, this.lastCall.explain(event.error, origin, nowOf(this.clock))?.millis)
      })
      this.policies.set(engine, { watch, journal, report })
      return () => {
        this.policies.delete(engine)
        stop()
        watch.close()
      }
    })
  }

  private watchComponent<Kind extends keyof Components>(component: Component<Kind>): Scoped {
    return during(() => {
      const exporter = new Exporter(this.settings, component.name, () => component.read())
      exporter.export(componentMetrics[component.kind](this.settings.prefix))
      this.components.add(component)
      return () => {
        this.components.delete(component)
        exporter.close()
      }
    })
  }

  private reporter(journal: Journal, watch?: PolicyWatch): Report {
    const log = this.settings.logs ? new Log(this.settings.context, this.allowances) : undefined
    return (event, origin, millis) => {
      const time = this.clock.currentTimeMillisUnsafe()
      watch?.notice(event)
      journal.add(event, origin, time)
      if (origin) traceEvent(event, origin)
      if (event._tag === "Transition")
        log?.add(event, origin, time, event.reason === "WaitOver" ? undefined : origin?.elapsed)
      if (event._tag === "FellBack") log?.add(event, origin, time, millis)
      if (this.subscribers > 0) this.events.emit({ ...event, time, correlationId: correlationIdOf(origin) })
    }
  }

  private warnOfLimit(policy: string): Effect.Effect<void> {
    if (this.warnedOfLimit) return Effect.void
    this.warnedOfLimit = true
    const message = `More than ${this.settings.maxPolicies} policies: further ones have events and logs, but no metrics and no place on the dashboard. Use keys in place of many policies, or raise maxPolicies.`
    return Effect.annotateLogs(Effect.logWarning(message), { policy })
  }
}
