// Turns the tallies of each source in each phase into the totals of a span of time.
import type { Calls, Period } from "../Result.ts"
import type { Behaviour, PlannedPhase, QuotaRule, Source } from "./Plan.ts"
import { Tally } from "./Tally.ts"

export interface Cell {
  readonly source: Source
  readonly tally: Tally
}

export interface TalliedPhase extends PlannedPhase {
  readonly cells: ReadonlyArray<Cell>
}

/** A worker's mean time per attempt, stalls included. */
const meanWork = ({ latency, slowdown, tail }: Behaviour) =>
  latency.mean * slowdown * (tail ? 1 + tail.rate * (tail.factor - 1) : 1)

/** The most of a phase's calls that any client could have got served: the quickest first, retried as needed. */
const servable = ({ behaviour, from, until, cells }: TalliedPhase): number => {
  if (behaviour.down) return 0
  const quotaLeft = new Map<QuotaRule, number>()
  let workerTime = behaviour.workers * (until - from)
  let served = 0
  for (const { source, tally } of cells.toSorted((a, b) => a.source.slowdown - b.source.slowdown)) {
    const { hangs, failures, quota } = { ...behaviour, ...source.trouble }
    const successShare = 1 - (failures?.rate ?? 0)
    if (hangs === 1 || successShare === 0) continue
    const work = (meanWork(behaviour) * source.slowdown) / (failures?.after === undefined ? successShare : 1)
    const attempts = quota ? (quotaLeft.get(quota) ?? (quota.limit * (until - from)) / quota.per) : Infinity
    const calls = Math.min(tally.calls, workerTime / work, attempts * successShare)
    if (quota) quotaLeft.set(quota, attempts - calls / successShare)
    served += calls
    workerTime -= calls * work
  }
  return served
}

const totalOf = (cells: ReadonlyArray<Cell>) => Tally.sum(cells.map(({ tally }) => tally))

const groupBy = (cells: ReadonlyArray<Cell>, nameOf: (source: Source) => string | undefined): Record<string, Calls> => {
  const groups = Map.groupBy(cells, ({ source }) => nameOf(source))
  groups.delete(undefined)
  return Object.fromEntries([...groups].map(([name, members]) => [name, totalOf(members).toCalls()]))
}

export const periodOf = (phases: ReadonlyArray<TalliedPhase>): Period => {
  const from = Math.min(...phases.map((phase) => phase.from))
  const until = Math.max(...phases.map((phase) => phase.until))
  const cells = phases.flatMap((phase) => phase.cells)
  const total = totalOf(cells)
  const { succeeded } = total.endings
  // Luck, or a call that was served after its phase had ended, can beat the estimate.
  const possible = phases.reduce(
    (sum, phase) => sum + Math.max(servable(phase), totalOf(phase.cells).endings.succeeded),
    0
  )
  return {
    from,
    until,
    ...total.toCalls(),
    throughput: (succeeded * 1000) / (until - from),
    goodput: succeeded / possible,
    meanQueueWait: total.queueWait / total.served,
    sources: groupBy(cells, ({ name }) => name),
    tenants: groupBy(cells, ({ options }) => options.tenant),
    priorities: groupBy(cells, ({ options }) => options.priority ?? "normal")
  }
}
