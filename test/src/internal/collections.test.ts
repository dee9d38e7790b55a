// Each collection is run beside a plain array that does the same job slowly.
import { expect, it } from "@effect/vitest"
import { Heap, type HeapNode } from "../../../src/internal/collections/Heap.ts"
import { KeyedState, KeyTable } from "../../../src/internal/collections/KeyTable.ts"
import { Latencies } from "../../../src/internal/collections/Latencies.ts"
import { LinkedList, type ListNode } from "../../../src/internal/collections/LinkedList.ts"
import { Ring } from "../../../src/internal/collections/Ring.ts"
import { TimerQueue, type TimerQueueItem } from "../../../src/internal/collections/TimerQueue.ts"
import { pick, range, test } from "../../support/harness.ts"

test("a Heap gives the least node, ties by order, as nodes join, move and leave", function* () {
  const heap = new Heap<HeapNode>()
  const nodes = range(40).map((order) => ({ at: 0, order, index: -1 }))
  const inside = new Set<HeapNode>()
  for (const _ of range(5_000)) {
    const node = yield* pick([yield* pick(nodes), heap.first ?? (yield* pick(nodes))])
    if (yield* pick([true, true, true, false])) {
      heap.set(node, yield* pick(range(20)))
      inside.add(node)
    } else {
      heap.delete(node)
      inside.delete(node)
    }
    expect([heap.size, heap.first]).toEqual([
      inside.size,
      [...inside].sort((a, b) => a.at - b.at || a.order - b.order)[0]
    ])
  }
})

test("a TimerQueue gives the earliest item, whether it came in order or not", function* () {
  const queue = new TimerQueue<TimerQueueItem>()
  const items = range(40).map((order) => ({ at: 0, order, index: -1, place: undefined }))
  const inside = new Set<TimerQueueItem>()
  for (const step of range(5_000)) {
    const item = yield* pick([yield* pick(items), queue.first ?? (yield* pick(items))])
    if (yield* pick([true, true, false])) {
      queue.set(item, (step >> 2) + (yield* pick([0, 5, 5, 5, 30])))
      inside.add(item)
    } else {
      queue.delete(item)
      inside.delete(item)
    }
    expect(queue.size).toBe(inside.size)
    expect(queue.first).toBe([...inside].sort((a, b) => a.at - b.at || a.order - b.order)[0])
  }
})

it("a node that has left a LinkedList holds on to none of the others", () => {
  const list = new LinkedList<number>()
  const [, middle] = range(3).map((value) => list.join(value))
  list.leave(middle)
  expect([middle.previous, middle.next]).toEqual([undefined, undefined])
})

test("a LinkedList keeps its order whoever leaves", function* () {
  const list = new LinkedList<number>()
  const places: Array<ListNode<number>> = []
  for (const value of range(2_000)) {
    if (places.length === 0 || (yield* pick([true, false]))) places.push(list.join(value))
    else for (const place of places.splice(yield* pick(range(places.length)), 1)) list.leave(place)
    const values = places.map((place) => place.value)
    expect([list.toArray(), list.size, list.first, list.last]).toEqual([
      values,
      values.length,
      values[0],
      values.at(-1)
    ])
  }
})

test("a Ring keeps its order as it wraps and grows, even past its expected size", function* () {
  const ring = new Ring()
  const values: Array<number> = []
  for (const value of range(1_000)) {
    if (values.length > 0 && (yield* pick([true, true, false, false, false]))) expect(ring.shift()).toBe(values.shift())
    else {
      ring.push(value, 16)
      values.push(value)
    }
    expect(range(ring.size).map((position) => ring.get(position))).toEqual(values)
  }
})

it("Latencies gives the 95th percentile of the latest samples", () => {
  const latencies = new Latencies(100)
  latencies.add(9_000)
  expect(latencies.p95()).toBe(9_000)
  for (const sample of range(100)) latencies.add(100 - sample)
  expect([latencies.size, latencies.p95()]).toEqual([100, 95])
})

class Entry extends KeyedState {
  until = 0
  keepUntil() {
    return this.until
  }
}

test("a KeyTable forgets only what is idle and safe to forget, and is full only when nothing is", function* () {
  const table = new KeyTable(5, (key) => new Entry(key))
  const held: Array<Entry> = []
  let now = 0
  for (const _ of range(5_000)) {
    now += yield* pick([0, 1, 3])
    if (held.length > 4 || (held.length > 0 && (yield* pick([true, false])))) {
      for (const entry of held.splice(yield* pick(range(held.length)), 1)) {
        entry.until = yield* pick([0, now + 5, now + 60])
        table.release(entry)
      }
      continue
    }
    const key = `${yield* pick(range(12))}`
    const known = table.peek(key)
    const kept = table.all().filter((entry) => held.includes(entry) || entry.until > now)
    const entry = table.acquire(key, { now: () => now })
    expect(entry === undefined).toBe(known === undefined && kept.length === 5)
    if (known) expect(entry).toBe(known)
    if (entry) held.push(entry)
    expect(kept.filter((other) => table.peek(other.key) !== other)).toEqual([])
    expect(table.size).toBeLessThanOrEqual(5)
  }
})
