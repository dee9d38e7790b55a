// Turns the tallies of each source in each phase into the totals of a span of time.
import type { Calls, Period } from "../Result.ts"
import type { Behaviour, PlannedPhase, QuotaRule, Source } from "./Plan.ts"
import { meanWork } from "./surges.ts"
import { Tally } from "./Tally.ts"

/** The calls of one source and tenant in one phase. */
export interface Cell {
  readonly source: Source
  readonly tenant: string | undefined
  readonly tally: Tally
  /** The sum of its calls' factors of latency. */
  slowdowns: number
}

export interface TalliedPhase extends PlannedPhase {
  readonly cells: Array<Cell>
}

const slowdownOf = ({ slowdowns, tally }: Cell) => slowdowns / tally.calls || 1

/** The most of the `unserved` calls that any client could have got a replica to serve: the quickest first, retried as needed. */
const serve = (behaviour: Behaviour, millis: number, unserved: Map<Cell, number>): number => {
  if (behaviour.down) return 0
  const quotaLeft = new Map<QuotaRule, number>()
  let workerTime = behaviour.workers * millis
  let served = 0
  for (const [cell, left] of unserved) {
    const { hangs, failures, quota } = { ...behaviour, ...cell.source.trouble }
    const successShare = 1 - (failures?.rate ?? 0)
    if (hangs === 1 || successShare === 0) continue
    const work = (meanWork(behaviour) * slowdownOf(cell)) / (failures?.after === undefined ? successShare : 1)
    const attempts = quota ? (quotaLeft.get(quota) ?? (quota.limit * millis) / quota.per) : Infinity
    const calls = Math.min(left, workerTime / work, attempts * successShare)
    if (quota) quotaLeft.set(quota, attempts - calls / successShare)
    served += calls
    unserved.set(cell, left - calls)
    workerTime -= calls * work
  }
  return served
}

const servable = ({ replicas, from, until, cells }: TalliedPhase): number => {
  const quickestFirst = cells.toSorted((a, b) => slowdownOf(a) - slowdownOf(b))
  const unserved = new Map(quickestFirst.map((cell) => [cell, cell.tally.calls]))
  return replicas.reduce((served, replica) => served + serve(replica, until - from, unserved), 0)
}

const totalOf = (cells: ReadonlyArray<Cell>) => Tally.sum(cells.map(({ tally }) => tally))

const groupBy = (cells: ReadonlyArray<Cell>, nameOf: (cell: Cell) => string | undefined): Record<string, Calls> => {
  const groups = Map.groupBy(cells, nameOf)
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
    sources: groupBy(cells, ({ source }) => source.name),
    tenants: groupBy(cells, ({ tenant }) => tenant),
    priorities: groupBy(cells, ({ source }) => source.options.priority ?? "normal")
  }
}
