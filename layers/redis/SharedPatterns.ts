import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { InvalidPolicy } from "../../src/Errors.ts"
import type { Policy, Slot } from "../../src/extend/Extension.ts"
import { problem } from "../../src/extend/Options.ts"
import { SharedBreaker } from "./breakers/SharedBreaker.ts"
import type { Breaker, MemoryLimiter } from "./core.ts"
import { SharedLimiter } from "./limits/SharedLimiter.ts"
import type { SharedStore } from "./store/SharedStore.ts"

interface Shared {
  stop(): void
}

/** The names that limiters and breakers have when they are given none. */
const defaultNames = ["rateLimit", "circuitBreaker", "requests"]

/** One declaration that is built twice acts as two replicas. Different patterns under one name are a mistake. */
const areCopies = (one: Slot, other: Slot): boolean =>
  !defaultNames.includes(one.policy.name) && JSON.stringify(one.settings) === JSON.stringify(other.settings)

/** The shared patterns of one kind. */
class SharedByName<Running, Wrapper extends Shared> {
  private readonly byPolicy = new Map<Policy, { readonly slot: Slot; readonly shared: Wrapper }>()
  private readonly section: string
  private readonly noun: string
  private readonly share: (slot: Slot<Running>) => Wrapper

  constructor(section: string, noun: string, share: (slot: Slot<Running>) => Wrapper) {
    this.section = section
    this.noun = noun
    this.share = share
  }

  *[Symbol.iterator](): Iterator<Wrapper> {
    for (const { shared } of this.byPolicy.values()) yield shared
  }

  get(policy: Policy): Wrapper | undefined {
    return this.byPolicy.get(policy)?.shared
  }

  /** Shares the pattern that the policy has now, if it is the policy's own. Returns why not, if it cannot be. */
  match(policy: Policy): InvalidPolicy | undefined {
    const slot = policy.slots.get(this.section)
    if (this.byPolicy.get(policy)?.slot === slot) return undefined
    this.delete(policy)
    if (slot?.policy !== policy) return undefined
    for (const { slot: other } of this.byPolicy.values()) {
      if (other.policy.name !== policy.name || areCopies(slot, other)) continue
      const allowed = `a name that no other ${this.noun} has, since Redis shares them by name`
      return new InvalidPolicy({ policy: policy.name, problems: [problem("name", policy.name, allowed)] })
    }
    this.byPolicy.set(policy, { slot, shared: this.share(slot as Slot<Running>) })
    return undefined
  }

  delete(policy: Policy): void {
    this.get(policy)?.stop()
    this.byPolicy.delete(policy)
  }
}

/** Which limiters and breakers of this process are shared, as policies come, go and are reloaded. */
export class SharedPatterns {
  readonly breakers: SharedByName<Breaker, SharedBreaker>
  private readonly store: SharedStore
  readonly limiters: SharedByName<MemoryLimiter, SharedLimiter>

  constructor(store: SharedStore) {
    // Not from `Random`: replicas that are given one seed must still count as several.
    const replica = crypto.randomUUID().slice(0, 13)
    this.store = store
    this.limiters = new SharedByName("rateLimit", "rate limiter", (slot) => new SharedLimiter(store, slot))
    this.breakers = new SharedByName(
      "circuitBreaker",
      "circuit breaker",
      (slot) => new SharedBreaker(store, slot, replica)
    )
  }

  /** Shares the policy's patterns until the scope closes. Its breaker has read the shared state before this ends. */
  join(policy: Policy): Effect.Effect<void, InvalidPolicy, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const stopListening = policy.events.listen(({ _tag }) => _tag === "Reloaded" && this.reload(policy))
      yield* Effect.addFinalizer(() =>
        Effect.suspend(() => {
          const limiter = this.limiters.get(policy)
          stopListening()
          this.limiters.delete(policy)
          this.breakers.delete(policy)
          return limiter?.flush ?? Effect.void
        })
      )
      yield* this.match(policy) ?? Effect.void
      yield* this.breakers.get(policy)?.read ?? Effect.void
    }).pipe(Effect.uninterruptible)
  }

  private match(policy: Policy): InvalidPolicy | undefined {
    if (this.store.settings.except.includes(policy.name)) return undefined
    return [this.limiters.match(policy), this.breakers.match(policy)].find((clash) => clash !== undefined)
  }

  private reload(policy: Policy): void {
    const clash = this.match(policy)
    if (clash) this.store.fork(Effect.logError(`RedisSharing: a pattern stays in this process. ${clash.message}`))
  }
}
