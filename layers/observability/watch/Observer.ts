import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { PolicyEvent } from "../../../src/Events.ts"
import { Extension, Pattern } from "../../../src/extend/index.ts"
import { correlationIdOf, Journal, Recent } from "../events/Journal.ts"
import { Log, programAllowances } from "../events/Log.ts"
import { traceEvent } from "../events/spans.ts"
import { ComponentHealth } from "../health/components.ts"
import type { Diagnosis, Moment } from "../health/Diagnosis.ts"
import { diagnosePolicy } from "../health/policies.ts"
import { metricsWithoutPolicy } from "../metrics/calls.ts"
import { componentMetrics } from "../metrics/components.ts"
import { Exporter } from "../metrics/Exporter.ts"
import type { Target } from "../metrics/NamedSeries.ts"
import { PolicyMetrics } from "../metrics/PolicyMetrics.ts"
import { samplesOf } from "../metrics/samples.ts"
import { FailedCalls } from "./FailedCalls.ts"
import { PolicyWatch } from "./PolicyWatch.ts"
import type { Component, Components, TallyWithoutPolicy } from "./readings.ts"

/** A policy's event, with when it happened, in epoch milliseconds, and the correlation id of the call behind it. */
export type Event = PolicyEvent & { readonly time: number; readonly correlationId: string | undefined }

export interface Settings extends Target {
  readonly recentEvents: number
  readonly maxPolicies: number
  readonly logs: boolean
}

/** `millis` is how long the call behind a fallback took. */
type Report = (event: PolicyEvent, origin: Pattern.Origin | undefined, millis?: number) => void

export interface Watched {
  readonly name: string
  readonly journal: Journal
  readonly diagnose: () => Diagnosis
}

export interface WatchedPolicy extends Watched {
  readonly report: Report
  readonly watch: PolicyWatch
  /** Undefined for a policy past `maxPolicies`, which also has no place on the dashboard. */
  readonly metrics: PolicyMetrics | undefined
}

export interface WatchedComponent<Kind extends keyof Components = keyof Components> extends Watched {
  readonly component: Component<Kind>
}

type Scoped = Effect.Effect<void, never, Scope.Scope>

/** Runs `start` now, and what it returns when the scope closes. */
const during = (start: () => () => void): Scoped =>
  Effect.asVoid(Effect.acquireRelease(Effect.sync(start), Effect.sync))

const isComponent = (member: Extension.Member): member is Component =>
  Object.hasOwn(componentMetrics, member.kind) && "read" in member

/** Watches everything in a program: takes each event to where it is wanted, and knows what there is to show. */
export class Observer {
  readonly settings: Settings
  readonly clock: Clock.Clock
  readonly events: Extension.Hub<Event> = new Extension.Hub()
  readonly recent: Recent
  /** In epoch milliseconds. */
  readonly startedAt: number
  readonly policies: Map<Extension.Policy, WatchedPolicy> = new Map()
  readonly components: Set<WatchedComponent> = new Set()
  /** Events are stamped for the stream only while somebody is reading it. */
  subscribers = 0
  private readonly allowances = programAllowances()
  private readonly failedCalls = new FailedCalls<Extension.Policy>()
  private exported = 0
  private warnedOfLimit = false

  constructor(settings: Settings) {
    this.settings = settings
    this.clock = Context.get(settings.context, Clock.Clock)
    this.startedAt = this.clock.currentTimeMillisUnsafe()
    this.recent = new Recent(settings.recentEvents)
  }

  watch(member: Extension.Member): Scoped {
    if (Extension.isPolicy(member)) return this.watchPolicy(member)
    return isComponent(member) ? this.watchComponent(member) : Effect.void
  }

  watchWithoutPolicy(hub: Pick<Extension.Hub<PolicyEvent>, "listen">): Scoped {
    return during(() => {
      const tally: TallyWithoutPolicy = { TimedOut: 0, DeadlineExceeded: 0, FellBack: 0 }
      const exporter = new Exporter(this.settings, "(no policy)", () => samplesOf(metricsWithoutPolicy, tally))
      exporter.update()
      const report = this.reporter(new Journal(this.recent))
      const stop = hub.listen((event, origin) => {
        const call = event._tag === "FellBack" ? this.failedCalls.explain(event.error) : undefined
        const watched = call && this.policies.get(call.policy)
        if (watched) return watched.report({ ...event, policy: watched.name }, origin, call.millis)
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

  moment(): Moment {
    return { now: Pattern.nowOf(this.clock), time: this.clock.currentTimeMillisUnsafe() }
  }

  private watchPolicy(policy: Extension.Policy): Scoped {
    const watch = new PolicyWatch(policy, this.clock, this.failedCalls)
    const hasRoom = this.exported < this.settings.maxPolicies
    const watching = during(() => {
      const journal = new Journal(this.recent)
      const report = this.reporter(journal, watch)
      const metrics = hasRoom ? new PolicyMetrics(watch, this.settings) : undefined
      const stop = policy.events.listen((given, origin) => {
        const event = given as PolicyEvent
        report(event, origin, event._tag === "FellBack" ? this.failedCalls.explain(event.error)?.millis : undefined)
        if (event._tag === "Reloaded") metrics?.update()
      })
      const diagnose = () => diagnosePolicy(watch, this.moment())
      this.policies.set(policy, { name: policy.name, watch, journal, report, metrics, diagnose })
      if (metrics) this.exported++
      return () => {
        if (metrics) this.exported--
        this.policies.delete(policy)
        stop()
        metrics?.close()
      }
    })
    const warning = hasRoom ? Effect.void : this.warnOfLimit(policy.name)
    return Effect.all([watching, policy.attach(watch, Pattern.Position.observer), warning], { discard: true })
  }

  private watchComponent<Kind extends keyof Components>(component: Component<Kind>): Scoped {
    return during(() => {
      const { name, kind } = component
      const take = () => samplesOf(componentMetrics[kind], component.read(), this.settings.prefix)
      const exporter = new Exporter(this.settings, name, take)
      exporter.update()
      const journal = new Journal(this.recent)
      const health = new ComponentHealth(component)
      const watched = { name, component, journal, diagnose: () => health.diagnose(this.moment()) }
      const stop = component.events?.listen(this.reporter(journal))
      this.components.add(watched)
      return () => {
        this.components.delete(watched)
        stop?.()
        exporter.close()
      }
    })
  }

  private reporter(journal: Journal, watch?: PolicyWatch): Report {
    const log = this.settings.logs ? new Log(this.settings.context, this.allowances) : undefined
    return (event, origin, millis) => {
      const time = this.clock.currentTimeMillisUnsafe()
      watch?.notice(event, origin, time)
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
    const message = `More than ${this.settings.maxPolicies} policies: further ones have events, logs and health, but no metrics and no place on the dashboard. Use keys in place of many policies, or raise maxPolicies.`
    return Effect.annotateLogs(Effect.logWarning(message), { policy })
  }
}
