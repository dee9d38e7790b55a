import { Heap, type HeapNode } from "./Heap.ts"

/** What a pattern keeps for one key. Calls with no key use the state whose `key` is undefined. */
export abstract class KeyedState implements HeapNode {
  readonly key: string | undefined
  users = 0
  lastUsed = 0
  at = 0
  order = 0
  index = -1

  constructor(key: string | undefined) {
    this.key = key
  }

  /** Until when forgetting this state would lose something that matters, such as an open breaker. */
  abstract keepUntil(): number
}

/**
 * State by key, bounded. A full table forgets the key that has been safe to forget for longest, and never one in use.
 * If there is none, `acquire` returns undefined and the pattern decides what that means. A table with `save` may forget
 * any key that is not in use, since it hands the state over first.
 */
export class KeyTable<State extends KeyedState> {
  readonly unkeyed: State
  maxKeys: number
  private readonly create: (key: string | undefined) => State
  private readonly save: ((state: State, now: number) => void) | undefined
  private readonly states = new Map<string, State>()
  // Ordered by a lower bound on when each may go. The bound is brought up to date only when room is needed, which
  // keeps the heap off the path of a call whose key is known.
  private readonly candidates = new Heap<State>()

  constructor(maxKeys: number, create: (key: string | undefined) => State, save?: (state: State, now: number) => void) {
    this.maxKeys = maxKeys
    this.save = save
    this.create = create
    this.unkeyed = create(undefined)
  }

  get size(): number {
    return this.states.size
  }

  /** Looks without creating or keeping. */
  peek(key: string | undefined): State | undefined {
    return key === undefined ? this.unkeyed : this.states.get(key)
  }

  all(): Array<State> {
    return [this.unkeyed, ...this.states.values()]
  }

  /** Whether a new key would get a state. It scans a full table, so it is not for the path of a call. */
  hasRoom(now: number): boolean {
    const forgettable = (state: State): boolean => state.users === 0 && state.keepUntil() <= now
    return this.states.size < this.maxKeys || [...this.states.values()].some(forgettable)
  }

  /** The state stays until the matching `release`. */
  acquire(key: string | undefined, time: { now(): number }, evenIfFull = false): State | undefined {
    if (key === undefined) return this.unkeyed
    let state = this.states.get(key)
    if (state === undefined) {
      while (this.states.size >= this.maxKeys && this.forgetOne(time.now()));
      if (this.states.size >= this.maxKeys && !evenIfFull) return undefined
      state = this.create(key)
      this.states.set(key, state)
    }
    state.users++
    state.lastUsed = time.now()
    return state
  }

  release(state: State): void {
    if (state.key === undefined || --state.users > 0) return
    if (state.index < 0 || state.at > state.lastUsed) this.candidates.set(state, state.lastUsed)
  }

  /** Drops a key's state whatever it holds, unless it is in use. */
  forget(key: string): void {
    const state = this.states.get(key)
    if (state === undefined || state.users > 0) return
    this.candidates.delete(state)
    this.states.delete(key)
  }

  private forgetOne(now: number): boolean {
    const latest = this.save ? Number.POSITIVE_INFINITY : now
    for (let state = this.candidates.first; state && state.at <= latest; state = this.candidates.first) {
      const due = Math.max(state.lastUsed, state.keepUntil())
      if (state.users === 0 && due > state.at) {
        this.candidates.set(state, due)
        continue
      }
      this.candidates.delete(state)
      if (state.users > 0) continue
      if (due > now) this.save?.(state, now)
      return this.states.delete(state.key as string)
    }
    return false
  }
}
