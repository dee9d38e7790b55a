import type * as ByteSize from "effect/ByteSize"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { nowOf } from "../../../src/extend/Adapter.ts"
import * as F from "../../../src/extend/Options.ts"
import { Heap, type HeapNode } from "../../../src/internal/collections/Heap.ts"
import { byteSize, readOptions } from "../../internal/options.ts"
import { checkRoomForKey, hasRoomForResponse, noUsage, sum, type Usage } from "./quota.ts"
import type { Claim, Store, Verdict } from "./Store.ts"

export interface MemoryOptions {
  /** One caller can use half of this, and of `maxSize`. Default: 200,000. */
  readonly maxKeys?: number | undefined
  /** New keys are refused once the stored responses reach this size. Default: 128 MiB. */
  readonly maxSize?: ByteSize.Input | undefined
}

/** `at` is when it expires. */
interface Entry extends HeapNode {
  readonly key: string
  readonly caller: string
  readonly fingerprint: string
  token: string
  leaseEnds: number
  response: string | undefined
}

export const makeMemoryStore: (options?: MemoryOptions) => Effect.Effect<Store, InvalidPolicy> = Effect.fnUntraced(
  function* (options: MemoryOptions = {}) {
    const { maxKeys = 200_000, maxSize = 128 * 2 ** 20 } = yield* readOptions("IdempotencyStore", options, {
      maxKeys: F.whole(1),
      maxSize: byteSize
    })
    const entries = new Map<string, Entry>()
    const expiries = new Heap<Entry>()
    const capacity: Usage = { keys: maxKeys, bytes: maxSize }
    const byCaller = new Map<string, Usage>()
    let total = noUsage

    const usageOf = (caller: string): Usage => byCaller.get(caller) ?? noUsage

    const count = (caller: string, change: Usage): void => {
      total = sum(total, change)
      const own = sum(usageOf(caller), change)
      if (own.keys === 0) byCaller.delete(caller)
      else byCaller.set(caller, own)
    }

    const remove = (entry: Entry): void => {
      entries.delete(entry.key)
      expiries.delete(entry)
      count(entry.caller, { keys: -1, bytes: -(entry.response?.length ?? 0) })
    }

    /** Every step first drops what has expired, so no timer is needed. */
    const step = <A>(key: string, decide: (entry: Entry | undefined, now: number) => A): Effect.Effect<A> =>
      Effect.withFiberSucceed((fiber) => {
        const now = nowOf(fiber.getRef(Clock.Clock))
        while (expiries.first !== undefined && expiries.first.at <= now) remove(expiries.first)
        return decide(entries.get(key), now)
      })

    const lease = (entry: Entry, claim: Claim, now: number): Verdict => {
      entry.token = claim.token
      entry.leaseEnds = now + claim.lease
      expiries.set(entry, now + claim.timeToLive)
      return { _tag: "Claimed" }
    }

    const add = (claim: Claim, now: number): Verdict => {
      const { key, caller, fingerprint, token } = claim
      const noRoom = checkRoomForKey(capacity, total, usageOf(caller))
      if (noRoom !== undefined) return { _tag: noRoom }
      count(caller, { keys: 1, bytes: 0 })
      const entry: Entry = {
        key,
        caller,
        fingerprint,
        token,
        leaseEnds: 0,
        response: undefined,
        at: 0,
        order: 0,
        index: -1
      }
      entries.set(key, entry)
      return lease(entry, claim, now)
    }

    return {
      claim: (claim) =>
        step(claim.key, (entry, now): Verdict => {
          if (entry === undefined) return add(claim, now)
          if (entry.fingerprint !== claim.fingerprint) return { _tag: "Mismatch" }
          if (entry.response !== undefined) return { _tag: "Completed", response: entry.response }
          if (entry.leaseEnds > now) return { _tag: "Running" }
          return claim.takeOver ? lease(entry, claim, now) : { _tag: "Abandoned" }
        }),
      renew: (claim) =>
        step(claim.key, (entry, now) => {
          if (entry?.token === claim.token && entry.response === undefined) lease(entry, claim, now)
        }),
      complete: (claim, response, summary = response) =>
        step(claim.key, (entry, now) => {
          if (entry?.token !== claim.token) return false
          if (entry.response !== undefined) return true
          entry.response = hasRoomForResponse(capacity, total, usageOf(entry.caller)) ? response : summary
          count(entry.caller, { keys: 0, bytes: entry.response.length })
          expiries.set(entry, now + claim.timeToLive)
          return true
        }),
      release: (claim) =>
        step(claim.key, (entry) => {
          if (entry?.token === claim.token && entry.response === undefined) remove(entry)
        })
    } satisfies Store
  }
)
