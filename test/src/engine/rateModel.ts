// The meaning of a rate limit, worked out afresh from the whole history each time.
export interface Limit {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly acrossKeys?: boolean
}

export interface Start {
  readonly at: number
  readonly cost: number
  readonly key: string
}

const total = (starts: ReadonlyArray<Start>) => starts.reduce((sum, { cost }) => sum + cost, 0)

const fitsOne = ({ limit, per, burst, acrossKeys }: Limit, history: ReadonlyArray<Start>, next: Start) => {
  const starts = [...history.filter(({ key }) => acrossKeys || key === next.key), next]
  if (burst === undefined) return total(starts.filter(({ at }) => at > next.at - per)) <= limit
  let cost = 0
  return starts.reverse().every((start) => {
    cost += start.cost
    return cost * per <= burst * per + (next.at - start.at) * limit
  })
}

/** Whether `next` may start after `history`, which is in order of time. */
export const fits = (limits: ReadonlyArray<Limit>, history: ReadonlyArray<Start>, next: Start) =>
  limits.every((limit) => fitsOne(limit, history, next))

/** The first whole millisecond, from its own time on, at which it may. */
export const earliest = (limits: ReadonlyArray<Limit>, history: ReadonlyArray<Start>, next: Start) => {
  let { at } = next
  while (!fits(limits, history, { ...next, at })) at++
  return at
}

export const overLimit = (limits: ReadonlyArray<Limit>, history: ReadonlyArray<Start>) =>
  history.filter((start, index) => !fits(limits, history.slice(0, index), start))
