import * as Record from "effect/Record"
import type { Pattern } from "../../../src/extend/index.ts"
import { type Breaker, breakerOf } from "../watch/breakers.ts"
import type { PolicyWatch } from "../watch/PolicyWatch.ts"
import type { PolicyReading } from "../watch/readings.ts"
import { callDuration, callMetrics } from "./calls.ts"
import { Exporter } from "./Exporter.ts"
import type { Target } from "./NamedSeries.ts"
import { type Sample, samplesOf } from "./samples.ts"

/** Exports one policy: its calls, and what its patterns declare. */
export class PolicyMetrics {
  private readonly watch: PolicyWatch
  private readonly exporter: Exporter
  private readonly ofCalls: ReadonlyArray<Pattern.Metric<PolicyReading>>
  private readonly stopTiming: () => void
  private breaker: Breaker | undefined = undefined
  private ofBreaker: ReadonlyArray<Pattern.Metric<PolicyReading>> = []

  constructor(watch: PolicyWatch, target: Target) {
    this.watch = watch
    this.ofCalls = callMetrics(watch.type)
    this.exporter = new Exporter(target, watch.policy.name, () => this.samples())
    const durations = this.exporter.histogram(callDuration(watch.type))
    this.stopTiming = watch.durations.listen((millis) => durations.add(millis))
    this.update()
  }

  /** A reload may give a policy a pattern, or take one away. */
  update(): void {
    const { policy } = this.watch
    const found = breakerOf(policy)
    const breaker = found?.self.policy === policy ? found : undefined
    if (breaker !== this.breaker) {
      if (this.breaker) this.breaker.onCounted = undefined
      this.breaker = breaker
      this.ofBreaker = breaker ? this.follow(breaker) : []
    }
    const declared = [...policy.slots.values()].flatMap(({ definition }) => definition.metrics ?? [])
    this.exporter.declared = new Set(declared.map(({ name }) => name))
    this.exporter.update()
  }

  close(): void {
    this.stopTiming()
    if (this.breaker) this.breaker.onCounted = undefined
    this.exporter.close()
  }

  private samples(): Array<Sample> {
    const reading = this.watch.read()
    // A shared pattern is exported once, under its own name, and not again by each policy that uses it.
    const own = this.watch.patternSamples(reading).filter(({ pattern }) => reading.shared[pattern] === undefined)
    return [...samplesOf([...this.ofCalls, ...this.ofBreaker], reading), ...own.flatMap(({ samples }) => samples)]
  }

  /** Timing each call costs too much for the breaker to do while nobody is watching, so these are not in its snapshot. */
  private follow(breaker: Breaker): ReadonlyArray<Pattern.Metric<PolicyReading>> {
    const help = "Calls that the breaker let through, and their time in the dependency."
    const histogram = (kind: string) =>
      this.exporter.histogram({ name: "circuitbreaker_calls_seconds", help, labels: { kind } })
    const byKind = { successful: histogram("successful"), failed: histogram("failed"), ignored: histogram("ignored") }
    breaker.onCounted = (kind, millis) => byKind[kind].add(millis)
    return [
      {
        type: "gauge",
        name: "circuitbreaker_calls_seconds_max",
        help: "The longest call of the last minute or two.",
        by: "kind",
        read: () => Record.map(byKind, (calls) => calls.recentMax(this.watch.now())),
        combine: Math.max
      },
      {
        type: "counter",
        name: "circuitbreaker_openings_total",
        help: "Times that the breaker opened: from half_open, after failed probes.",
        by: "from",
        read: ({ tally }) => ({ closed: tally.openings, half_open: tally.reopenings })
      }
    ]
  }
}
