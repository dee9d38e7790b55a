import type { Components } from "../watch/readings.ts"
import { fact, type Panel, rate, status } from "./Panel.ts"

const workQueue: Panel<Components["WorkQueue"]> = {
  plots: [
    {
      title: "Jobs by outcome",
      unit: "perSecond",
      traces: [
        { label: "Succeeded", tone: "green", style: "area", measure: rate((q) => q.succeeded) },
        { label: "Failed", tone: "red", style: "area", measure: rate((q) => q.failed) },
        { label: "Refused", tone: "purple", style: "area", measure: rate((q) => q.refused) },
        { label: "Cancelled", tone: "grey", style: "area", measure: rate((q) => q.cancelled), rare: true }
      ]
    },
    {
      title: "Jobs in hand",
      unit: "count",
      traces: [
        { label: "Running", tone: "blue", style: "area", measure: ({ now }) => now.running },
        { label: "Waiting", tone: "amber", style: "area", measure: ({ now }) => now.queued },
        { label: "Limit", tone: "grey", style: "dashed", measure: ({ now }) => now.workers + now.capacity }
      ]
    }
  ],
  summarise: ({ now, before }) => {
    const full = now.refused > before.refused || now.running + now.queued >= now.workers + now.capacity
    return {
      kind: "work queue",
      status: full ? status("Full", "amber") : now.running > 0 ? status("Working", "green") : status("Idle", "grey"),
      explanation: full
        ? "Every worker is busy and the queue is full, so new jobs are refused."
        : "There is room for new jobs.",
      facts: [
        fact("Running", now.running, "count", now.workers),
        fact("Waiting", now.queued, "count", now.capacity)
      ].flat()
    }
  }
}

const behindAfterMillis = 5_000

const outbox: Panel<Components["Outbox"]> = {
  plots: [
    {
      title: "Writes",
      unit: "perSecond",
      traces: [
        { label: "Accepted", tone: "blue", measure: rate((o) => o.accepted) },
        { label: "Delivered", tone: "green", measure: rate((o) => o.delivered) },
        { label: "Refused", tone: "purple", measure: rate((o) => o.refused), rare: true }
      ]
    },
    {
      title: "Backlog",
      unit: "count",
      traces: [
        { label: "Waiting", tone: "blue", style: "area", measure: ({ now }) => now.depth },
        { label: "Dead letters", tone: "red", style: "area", measure: ({ now }) => now.dead, rare: true },
        { label: "Limit", tone: "grey", style: "dashed", measure: ({ now }) => now.capacity, distant: true }
      ]
    },
    {
      title: "Age",
      unit: "millis",
      traces: [{ label: "Oldest write", tone: "amber", measure: ({ now }) => now.oldestAgeMillis }]
    }
  ],
  summarise: ({ now, before }) => {
    const [state, explanation] =
      now.depth + now.dead >= now.capacity || now.refused > before.refused
        ? [status("Full", "red"), "The outbox is full, so new writes are refused."]
        : now.dead > 0
          ? [status("Dead letters", "amber"), "Some writes could not be delivered, and wait to be sent again."]
          : now.oldestAgeMillis > behindAfterMillis
            ? [status("Behind", "amber"), "Writes are stored, and waiting for the dependency."]
            : [status("Up to date", "green"), "Writes are delivered as they come."]
    const facts = [
      fact("Waiting", now.depth, "count", now.capacity),
      fact("Oldest", now.oldestAgeMillis, "millis"),
      fact("Dead letters", now.dead, "count")
    ]
    return { kind: "outbox", status: state, explanation, facts: facts.flat() }
  }
}

type Redis = Components["Redis"]

const whenAway: Record<Redis["whenAway"], string> = {
  local: "each process keeps to its own share of the limits",
  allow: "shared limits let every call through",
  deny: "shared limits refuse every call"
}

const commands = rate<Redis>((r) => r.commands)
const localDecisions = rate<Redis>((r) => r.localDecisions)

const redis: Panel<Redis> = {
  plots: [
    {
      title: "Use of Redis",
      unit: "perSecond",
      traces: [
        { label: "Commands", tone: "green", measure: commands },
        { label: "Failures", tone: "red", measure: rate((r) => r.failures) },
        { label: "Local decisions", tone: "amber", measure: localDecisions }
      ]
    }
  ],
  summarise: (interval) => ({
    kind: "shared state",
    status: interval.now.sharing ? status("Sharing", "green") : status("Not sharing", "red"),
    explanation: interval.now.sharing
      ? "Limits and breakers are shared with the other processes."
      : `Redis is not answering, so ${whenAway[interval.now.whenAway]}. Sharing resumes by itself.`,
    facts: [
      fact("Commands", commands(interval), "perSecond"),
      fact("Local", localDecisions(interval), "perSecond")
    ].flat()
  })
}

const configuration: Panel<Components["Configuration"]> = {
  plots: [],
  summarise: ({ now }) => ({
    kind: "policy file",
    status: now.valid ? status("Applied", "green") : status("Rejected", "amber"),
    explanation: now.valid
      ? "The policies run with the file's settings."
      : "The latest update was invalid, so the policies keep their earlier settings. The log says what was wrong.",
    facts: [fact("Applied", now.applied, "count"), fact("Rejected", now.rejected, "count")].flat()
  })
}

export const componentPanels: { readonly [Kind in keyof Components]: Panel<Components[Kind]> } = {
  WorkQueue: workQueue,
  Outbox: outbox,
  Redis: redis,
  Configuration: configuration
}
