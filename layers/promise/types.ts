import type { BalancerOptions, CallOptions, PolicyOptions } from "./options.ts"
import type { BalancerSnapshot, BreakerState, PolicyEvent, Snapshot } from "./reports.ts"

/** What the work is given, each time that it runs. */
export interface Attempt {
  /** From 1. */
  readonly attempt: number
  /** Aborts when nobody wants this attempt's result any more. It is made when it is first read. */
  readonly signal: AbortSignal
  /** Until this attempt is abandoned. Infinity if it has no limit. */
  readonly remainingMs: number
}

/** With no key, `state` is that of calls which have none, and the rest act on every key. */
export interface BreakerControls {
  state(key?: string): BreakerState
  /** Refuses every call until `reset`. */
  forceOpen(key?: string): void
  /** Lets every call through until `reset`. */
  disable(key?: string): void
  reset(key?: string): void
}

/** What policies and balancers have in common. Every function works apart from its object. */
export interface Controls {
  readonly name: string
  readonly circuitBreaker: BreakerControls | undefined
  snapshot(): Snapshot
  /** The listener runs in a microtask. If it fails, that is logged and calls go on. Returns the way to stop. */
  subscribe(listener: (event: PolicyEvent) => unknown): () => void
  /** Running calls finish. Queued and new ones reject with `PolicyClosed`. */
  close(): Promise<void>
}

export type FetchCallOptions = Pick<CallOptions, "key" | "priority" | "tenant" | "idempotent" | "cost">

export interface Policy extends Controls {
  run<A, Substitute = never>(
    work: (attempt: Attempt) => A | PromiseLike<A>,
    options?: CallOptions<Substitute, NoInfer<A>>
  ): Promise<A | Substitute>
  /** `fetch` under the policy. It repeats only what is safe to repeat, and its time limits and permit cover the body. */
  fetch(input: string | URL | Request, init?: RequestInit, options?: FetchCallOptions): Promise<Response>
  /** The same function, protected. It can find its signal with `currentAttempt()`. */
  wrap<This, Args extends ReadonlyArray<unknown>, A, Substitute = never>(
    work: (this: This, ...args: Args) => A | PromiseLike<A>,
    options?: CallOptions<Substitute, NoInfer<A>> | ((...args: NoInfer<Args>) => CallOptions<Substitute, NoInfer<A>>)
  ): (this: This, ...args: Args) => Promise<A | Substitute>
}

export interface Balancer<Target> extends Controls {
  run<A, Substitute = never>(
    work: (target: Target, attempt: Attempt) => A | PromiseLike<A>,
    options?: CallOptions<Substitute, NoInfer<A>>
  ): Promise<A | Substitute>
  /** As a policy's, for targets that are URLs. The target takes the place of the origin, so a path is enough. */
  fetch(input: string | URL | Request, init?: RequestInit, options?: FetchCallOptions): Promise<Response>
  /** Replaces a whole list. Targets that stay keep their state. */
  setTargets(targets: ReadonlyArray<Target>, list?: "targets" | "standby"): void
  snapshot(): Snapshot & { readonly balancer: BalancerSnapshot }
}

export interface Group {
  createPolicy(options: PolicyOptions): Policy
  createBalancer<Target>(options: BalancerOptions<Target>): Balancer<Target>
  /** For failing at start-up: rejects, as every call would, if the group's options cannot work. Redis may be down. */
  ready(): Promise<void>
  /** Every metric, in Prometheus's text format. */
  prometheus(): Promise<string>
  /** False while Redis is away, or if there is none. */
  isSharing(): Promise<boolean>
  /** Closes its policies and balancers, and then the connection to Redis. */
  close(): Promise<void>
}

/** A policy from the root entry's `Policy.make`, `Policy.Service` or `Policy.Configured`. */
export interface EffectPolicy {
  readonly name: string
  readonly protect: unknown
  readonly snapshot: unknown
}
