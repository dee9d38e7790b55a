import type { Components } from "../watch/readings.ts"
import { fact, type Panel, rate } from "./Panel.ts"

const workQueue: Panel<Components["WorkQueue"]> = {
  plots: () => [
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
  kind: () => "work queue",
  facts: ({ now }) => [
    fact("Running", now.running, "count", now.workers),
    fact("Waiting", now.queued, "count", now.capacity),
    fact("Refused in all", now.refused, "count"),
    fact("Failed in all", now.failed, "count")
  ]
}

const outbox: Panel<Components["Outbox"]> = {
  plots: () => [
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
        { label: "Limit", tone: "grey", style: "dashed", measure: ({ now }) => now.capacity }
      ]
    },
    {
      title: "Age",
      unit: "millis",
      traces: [{ label: "Oldest write", tone: "amber", measure: ({ now }) => now.oldestAgeMillis }]
    }
  ],
  kind: () => "outbox",
  facts: ({ now }) => [
    fact("Waiting", now.depth, "count", now.capacity),
    fact("Dead letters", now.dead, "count"),
    fact("Oldest", now.oldestAgeMillis, "millis")
  ]
}

type Redis = Components["Redis"]

const commands = rate<Redis>((r) => r.commands)
const localDecisions = rate<Redis>((r) => r.localDecisions)

const redis: Panel<Redis> = {
  plots: () => [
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
  kind: () => "shared state",
  facts: (interval) => [
    fact("Commands", commands(interval), "perSecond"),
    fact("Local", localDecisions(interval), "perSecond")
  ]
}

const configuration: Panel<Components["Configuration"]> = {
  plots: () => [],
  kind: () => "policy file",
  facts: ({ now }) => [fact("Applied", now.applied, "count"), fact("Rejected", now.rejected, "count")]
}

export const componentPanels: { readonly [Kind in keyof Components]: Panel<Components[Kind]> } = {
  WorkQueue: workQueue,
  Outbox: outbox,
  Redis: redis,
  Configuration: configuration
}
