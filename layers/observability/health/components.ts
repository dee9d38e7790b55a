// The health of what is not a policy. These report only totals, so what is recent is the change since the last look.
import type { Component, Components } from "../watch/readings.ts"
import { counted, type Diagnosis, evidenceMillis, type Moment, percent, timeInWords, toEpoch } from "./Diagnosis.ts"
import { type Experience, RecentCalls } from "./RecentCalls.ts"

interface Rules<Reading> {
  /** How many of its jobs or writes have ended in each way. */
  readonly totals?: (reading: Reading) => { succeeded: number; failed: number; refused: number }
  readonly diagnose: (reading: Reading, trouble: Experience["trouble"]) => Diagnosis
}

/** Deliveries take some time, and a write that has waited less is not late. */
const behindAfterMillis = 5_000

const whenAway = {
  local: "Each process keeps to its own share of the limits.",
  allow: "Shared limits let every call through.",
  deny: "Shared limits refuse every call."
}

const rules: { readonly [Kind in keyof Components]: Rules<Components[Kind]> } = {
  WorkQueue: {
    totals: (queue) => queue,
    diagnose: ({ running, queued, workers, capacity, refused }, trouble) => {
      const full = running + queued >= workers + capacity
      if (trouble?.symptom === "failed") {
        const what = `${percent(trouble.share)} of recent jobs failed.`
        return {
          level: "warning",
          label: "Failing",
          what,
          why: "The log has their errors.",
          next: "The queue does not run them again."
        }
      }
      if (trouble) {
        return {
          level: "warning",
          label: full ? "Full" : "Refused jobs",
          what: `${counted(refused, "job")} ${refused === 1 ? "has" : "have"} been refused in all.`,
          why: `Jobs came faster than ${counted(workers, "worker")} and a queue of ${capacity} could take them.`,
          next: full ? "New jobs are refused until some finish." : "There is room again."
        }
      }
      if (full) return { level: "notice", label: "Full", what: "The next job would be refused." }
      return {
        level: running > 0 ? "ok" : "idle",
        label: running > 0 ? "Working" : "Idle",
        what: "There is room for new jobs."
      }
    }
  },
  Outbox: {
    totals: ({ accepted, refused }) => ({ succeeded: accepted, failed: 0, refused }),
    diagnose: ({ depth, dead, capacity, oldestAgeMillis }, trouble) => {
      if (trouble || depth + dead >= capacity) {
        return {
          level: "critical",
          label: "Full",
          what: "New writes are refused.",
          why: `It has room for ${capacity}, and holds ${depth} waiting and ${counted(dead, "dead letter")}.`,
          next: "Deliveries make room, as does discarding dead letters."
        }
      }
      if (dead > 0) {
        return {
          level: "warning",
          label: counted(dead, "dead letter"),
          what: `${counted(dead, "write")} could not be delivered.`,
          why: "The receiver rejected them, or their attempts ran out.",
          next: "Nothing, until a person sends them again or discards them."
        }
      }
      if (oldestAgeMillis <= behindAfterMillis)
        return { level: "ok", label: "Up to date", what: "Writes are delivered as they come." }
      return {
        level: "warning",
        label: "Behind",
        what: `${counted(depth, "write")} ${depth === 1 ? "is" : "are"} waiting, the oldest for ${timeInWords(oldestAgeMillis)}.`,
        why: "Deliveries are failing, or are slower than new writes.",
        next: "They are stored, and will be tried again."
      }
    }
  },
  Redis: {
    diagnose: (redis) =>
      redis.sharing
        ? { level: "ok", label: "Sharing", what: "Limits and breakers are shared with the other processes." }
        : {
            level: "critical",
            label: "Not sharing",
            what: whenAway[redis.whenAway],
            why: "Redis is not answering.",
            next: "Sharing resumes by itself when it does."
          }
  },
  Configuration: {
    diagnose: ({ valid }) =>
      valid
        ? { level: "ok", label: "Applied", what: "The policies run with the file's settings." }
        : {
            level: "warning",
            label: "Rejected",
            what: "The policies keep their earlier settings.",
            why: "The file's latest update was invalid. The log says what was wrong.",
            next: "The next valid update is applied."
          }
  }
}

export class ComponentHealth<Kind extends keyof Components> {
  private readonly component: Component<Kind>
  private readonly recent = new RecentCalls()
  private seen = { succeeded: 0, failed: 0, refused: 0 }
  private troubledSince: number | undefined = undefined

  constructor(component: Component<Kind>) {
    this.component = component
  }

  diagnose(moment: Moment): Diagnosis {
    const { now } = moment
    const reading = this.component.read()
    const { totals, diagnose } = rules[this.component.kind]
    const { succeeded, failed, refused } = totals?.(reading) ?? this.seen
    for (const [kind, total] of [
      ["succeeded", succeeded],
      ["failed", failed],
      ["refused", refused]
    ] as const) {
      const added = total - this.seen[kind]
      if (added <= 0) continue
      this.recent.addCalls(now, added)
      if (kind !== "succeeded") this.recent.addSymptom(now, kind, undefined, added)
    }
    this.seen = { succeeded, failed, refused }
    const recent = this.recent.experience()
    const found = diagnose(reading, recent && now - recent.last < evidenceMillis ? recent.trouble : undefined)
    this.troubledSince = found.why === undefined ? undefined : (this.troubledSince ?? now)
    return { ...found, since: toEpoch(this.troubledSince, moment) }
  }
}
