// Tells load that is trouble from a newcomer that the dependency has room for. No policy has a say in it.
import type { Behaviour, Source } from "./Plan.ts"

/** Queues grow quickly once workers or a quota are used beyond this share. */
const nearlyFull = 0.8

/** A dependency with room to spare still meets a surge if the load grows by more than this factor. */
const surgeFactor = 3

/** A worker's mean time per attempt, stalls included. */
export const meanWork = ({ latency, slowdown, tail }: Behaviour): number =>
  latency.mean * slowdown * (tail ? 1 + tail.rate * (tail.factor - 1) : 1)

const rateOf = ({ rate, endRate, recorded, from, until }: Source) =>
  Math.max(rate, endRate) + (recorded ? (recorded.calls * 1000) / (until - from) : 0)

const sumOf = <A>(items: ReadonlyArray<A>, amount: (item: A) => number) =>
  items.reduce((sum, item) => sum + amount(item), 0)

/** Whether the sources that began after the start are trouble at a moment. A burst counts as a second's calls. */
export const isSurge = (
  sources: ReadonlyArray<Source>,
  healthy: ReadonlyArray<Behaviour>,
  now: number,
  withBursts: boolean
): boolean => {
  const burstOf = ({ burst, from }: Source) => (withBursts && from === now ? burst : 0)
  const present = sources.filter((source) => source.from <= now && (now < source.until || burstOf(source) > 0))
  const newcomers = present.filter(({ from }) => from > 0)
  if (newcomers.length === 0) return false
  const calls = sumOf(present, (source) => rateOf(source) + burstOf(source))
  const usual = sumOf(present, (source) => (source.from > 0 ? 0 : rateOf(source)))
  const workers = sumOf(healthy, ({ workers }) => workers)
  const work = workers / sumOf(healthy, (replica) => replica.workers / meanWork(replica))
  const busy = sumOf(present, (source) => (rateOf(source) * source.slowdown * work) / 1000 + burstOf(source))
  const quota = sumOf(healthy, ({ quota }) => (quota ? (quota.limit * 1000) / quota.per : Infinity))
  return (
    newcomers.some(({ trouble }) => Object.keys(trouble).length > 0) ||
    busy > nearlyFull * workers ||
    calls > nearlyFull * quota ||
    (usual > 0 && calls > surgeFactor * usual)
  )
}
