/**
 * Says which client takes each call in turn, in proportion to `shares`, or equally. Steps of the golden ratio spread
 * every client's calls evenly over the run, and use no chance.
 */
export const takeTurns = (clients: number, shares: ReadonlyArray<number> | undefined): (() => number) => {
  let turn = 0
  if (shares === undefined) return () => turn++ % clients
  let total = 0
  const bounds = shares.map((share) => {
    total += share
    return total
  })
  return () => {
    const point = (((turn++ * (Math.sqrt(5) - 1)) / 2) % 1) * total
    return bounds.findIndex((bound) => point < bound)
  }
}
