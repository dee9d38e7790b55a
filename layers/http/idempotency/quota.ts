// The one rule by which everything that keyed requests use is shared: stored keys, stored bytes and running requests.

export type NoRoom = "Full" | "QuotaExceeded"

/**
 * Why a caller may take no more, if it may not. A caller may hold only as much as is still free, so one alone stops at
 * half of the capacity, and a second at half of the rest.
 */
export const checkQuota = (capacity: number, total: number, own: number): NoRoom | undefined => {
  if (total >= capacity) return "Full"
  return own >= capacity - total ? "QuotaExceeded" : undefined
}

/** An amount of storage. */
export interface Usage {
  readonly keys: number
  readonly bytes: number
}

export const noUsage: Usage = { keys: 0, bytes: 0 }

export const sum = (a: Usage, b: Usage): Usage => ({ keys: a.keys + b.keys, bytes: a.bytes + b.bytes })

export const checkRoomForKey = (capacity: Usage, total: Usage, own: Usage): NoRoom | undefined =>
  checkQuota(capacity.keys, total.keys, own.keys) ?? checkQuota(capacity.bytes, total.bytes, own.bytes)

/** Asked again for each large response, since requests that run together were all admitted before any was stored. */
export const hasRoomForResponse = (capacity: Usage, total: Usage, own: Usage): boolean =>
  checkQuota(capacity.bytes, total.bytes, own.bytes) === undefined

/**
 * A shared store counts a caller's usage in this many periods of the keys' lifetime, and forgets a period when its last
 * key has expired. With keys that last a day, usage is thus counted for up to an hour too long.
 */
const periodsPerLifetime = 24

export const usagePeriod = (timeToLive: number): number => Math.ceil(timeToLive / periodsPerLifetime)
