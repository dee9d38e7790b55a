// In one round trip, the window moves by
//
//     gain × (window × log(target ÷ latency) + fairShare × √window)
//
// The first term holds the latency at the target. The second favours small clients, and so evens out their shares.

const gain = 0.6
const fairShare = 0.26
/** One answer says little, so a smaller window moves no faster than one of this size. */
const leastRound = 3.4
/** Nor does any answer count for more than this, which is also what a timeout counts for. */
const maxError = 0.75
/** The window stays about this far above what is in use, so that a surge meets it before the dependency is swamped. */
const headroom = 1.5

export const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/** What one answer adds to the window. */
export const step = (window: number, target: number, latency: number, spread: number): number => {
  // Where latencies vary much, a tight bound would follow their median, and the target is set from their mean.
  const bound = Math.max(maxError, 1.5 * spread)
  const error = clamp(Math.log(target / latency), -bound, bound)
  return (gain * (window * error + fairShare * Math.sqrt(Math.max(1, window)))) / Math.max(window, leastRound)
}

export const ceilingFor = (inUse: number): number => headroom * inUse + 1.3 * Math.sqrt(inUse)
