import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { InvalidPolicy } from "../../src/Errors.ts"
import type { Engine } from "../../src/engine/Engine.ts"
import { problem } from "../../src/internal/options/problems.ts"
import type { Breaker } from "../../src/patterns/circuitBreaker/Breaker.ts"
import type { Limiter } from "../../src/patterns/rateLimit/Limiter.ts"
import { SharedBreaker } from "./breakers/SharedBreaker.ts"
import { SharedLimiter } from "./limits/SharedLimiter.ts"
import type { SharedStore } from "./store/SharedStore.ts"

interface Shared<Pattern> {
  readonly pattern: Pattern
  close(): void
}

/** The names that limiters and breakers have when they are given none. */
const defaultNames = ["rateLimit", "circuitBreaker", "requests"]

/** The shared patterns of one kind. */
class SharedByName<Pattern extends Breaker | Limiter, Wrapper extends Shared<Pattern>> {
  readonly byEngine: Map<Engine, Wrapper> = new Map()
  private readonly noun: string
  private readonly share: (pattern: Pattern) => Wrapper

  constructor(noun: string, share: (pattern: Pattern) => Wrapper) {
    this.noun = noun
    this.share = share
  }

  /** Makes `pattern` the one that this engine shares, if it is the engine's own. Returns why not, if it cannot be. */
  set(engine: Engine, pattern: Pattern | undefined): InvalidPolicy | undefined {
    const current = this.byEngine.get(engine)
    if (current?.pattern === pattern) return undefined
    this.byEngine.delete(engine)
    current?.close()
    if (pattern?.owner !== engine) return undefined
    for (const { pattern: other } of this.byEngine.values()) {
      if (other.owner.name !== engine.name || this.areCopies(pattern, other)) continue
      const allowed = `a name that no other ${this.noun} has, since Redis shares them by name`
      return new InvalidPolicy({ policy: engine.name, problems: [problem("name", engine.name, allowed)] })
    }
    this.byEngine.set(engine, this.share(pattern))
    return undefined
  }

  /** One declaration that is built twice acts as two replicas. Different patterns under one name are a mistake. */
  private areCopies(one: Pattern, other: Pattern): boolean {
    return !defaultNames.includes(one.owner.name) && JSON.stringify(one.settings) === JSON.stringify(other.settings)
  }
}

/** Which limiters and breakers of this process are shared, as policies come, go and are reloaded. */
export class SharedPatterns {
  private readonly store: SharedStore
  private readonly limiters: SharedByName<Limiter, SharedLimiter>
  private readonly breakersByName: SharedByName<Breaker, SharedBreaker>

  constructor(store: SharedStore) {
    // Not from `Random`: replicas that are given one seed must still count as several.
    const replica = crypto.randomUUID().slice(0, 13)
    this.store = store
    this.limiters = new SharedByName("rate limiter", (limiter) => new SharedLimiter(store, limiter))
    this.breakersByName = new SharedByName("circuit breaker", (breaker) => new SharedBreaker(store, breaker, replica))
  }

  readonly breakers: Iterable<SharedBreaker> = { [Symbol.iterator]: () => this.breakersByName.byEngine.values() }

  /** Shares the engine's patterns until the scope closes. Its breaker has read the shared state before this ends. */
  join(engine: Engine): Effect.Effect<void, InvalidPolicy, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const stopListening = engine.events.listen(({ _tag }) => _tag === "Reloaded" && this.reload(engine))
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          stopListening()
          this.leave(engine)
        })
      )
      yield* this.match(engine) ?? Effect.void
      yield* this.breakersByName.byEngine.get(engine)?.read ?? Effect.void
    }).pipe(Effect.uninterruptible)
  }

  private match(engine: Engine): InvalidPolicy | undefined {
    if (this.store.settings.except.includes(engine.name)) return undefined
    const { rateLimit, circuitBreaker } = engine.patterns
    const clashes = [this.limiters.set(engine, rateLimit), this.breakersByName.set(engine, circuitBreaker)]
    return clashes.find((clash) => clash !== undefined)
  }

  private reload(engine: Engine): void {
    const clash = this.match(engine)
    if (clash) this.store.fork(Effect.logError(`RedisSharing: a pattern stays in this process. ${clash.message}`))
    this.limiters.byEngine.get(engine)?.tune()
  }

  private leave(engine: Engine): void {
    const limiter = engine.patterns.rateLimit?.standIn
    if (engine.closed && limiter instanceof SharedLimiter) limiter.dismiss(engine)
    this.limiters.set(engine, undefined)
    this.breakersByName.set(engine, undefined)
  }
}
