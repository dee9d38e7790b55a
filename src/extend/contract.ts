// What the engine and a pattern know of each other. Times are monotonic milliseconds, and Infinity stands for none.
import type * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { DeadlineExceeded, TimedOut } from "../Errors.ts"
import type { Priority, Rank } from "../internal/caller.ts"
import type { Event } from "../internal/events.ts"
import type { Hub, Origin } from "../internal/Hub.ts"
import type { PolicySettings } from "../internal/options/policy.ts"
import type { Timers } from "../internal/time/Timers.ts"
import type { Outcome, Reading } from "../Outcome.ts"
import type { Refusal } from "./Refusal.ts"

export type AnyExit = Exit.Exit<unknown, unknown>
export type AnyEffect = Effect.Effect<unknown, unknown>
export type AnyFiber = Fiber.Fiber<unknown, unknown>

/** A policy, or a standalone pattern, while it runs. */
export interface RunningPolicy {
  readonly name: string
  readonly settings: PolicySettings
  /** Whether it enforces deadlines. A standalone pattern heeds them, but has no error to report one with. */
  readonly timed: boolean
  readonly closed: boolean
  readonly events: Hub<Event>
  emit<E extends Event>(event: E, origin?: Origin): void
  /** Whether the pattern of this name is on. */
  has(pattern: string): boolean
  /** Has its own patterns drop what they keep for a key that a driver will choose no more. */
  forget(key: string): void
  /** The running instance of a pattern, if it is on. */
  find<Instance>(pattern: { readonly name: string; make(self: never): Instance }): Instance | undefined
}

/** One amount for every limit, or an amount for each limit by name. The main limit's name is `main`. */
export type Cost = number | Readonly<Record<string, number>>

/** What an attempt that gave this value really cost. A limit that is left out, or `undefined`, keeps its charge. */
export type ActualCost<A> = (value: A) => number | Readonly<Record<string, number | undefined>> | undefined

export interface CallOptions {
  /** Picks a copy of the state: a host, a tenant, an operation. */
  readonly key?: string | undefined
  /** Overrides the policy's `idempotent` for this call. */
  readonly idempotent?: boolean | undefined
  /** What each attempt takes from the rate limit. A limit that is left out is charged 1. */
  readonly cost?: Cost | undefined
  /** In place of the fiber's, which `Priority.set` and `Tenant.set` give. */
  readonly priority?: Priority | undefined
  readonly tenant?: string | undefined
}

/** All that can be said of one call, by its caller or by an adapter. */
export interface RunOptions extends CallOptions {
  readonly coalesce?: string | number | undefined
  /** Is asked when an attempt that gave a value leaves the rate limit: for a held attempt, when its hold closes. */
  readonly actualCost?: ActualCost<never> | undefined
  readonly protocol?: Protocol | undefined
  /** In place of the policy's. */
  readonly timeout?: number | undefined
  /** How long the whole call has, if that is less than the policy allows. */
  readonly deadline?: number | undefined
  /** Ends the call this long before an enclosing deadline or timeout would. */
  readonly reserve?: number | undefined
  /** False for a call that may be repeated, but not beside itself. */
  readonly concurrent?: boolean | undefined
  /**
   * For a stream that broke: the call keeps that attempt's deadline, and starts as if one had just ended with `exit`. If it
   * starts `afresh`, the budget takes its first attempt for a new call's.
   */
  readonly resume?: { readonly attempt: Attempt; readonly exit: AnyExit; readonly afresh?: boolean } | undefined
  /** Calls that give the same object share one call's attempts and backoff. */
  readonly series?: object | undefined
  /** Is told how the call ended, however it did. */
  readonly onResult?: ((result: Result) => void) | undefined
}

/** What an adapter knows of its protocol, beyond what `Outcome.read` finds. The user's `classify` and `when` come first. */
export interface Protocol {
  read?(exit: AnyExit, attempt: Attempt): Partial<Reading> | undefined
  /** Stops a retry whatever the outcome or `when` say: the peer has retried, or the request cannot be sent twice. */
  forbidsRetry?(result: Result): "AlreadyRetried" | "NotIdempotent" | undefined
  /** Whether this attempt may be repeated though the call is not idempotent, as when the peer refused it unread. */
  allowsRepeat?(result: Result): boolean
}

/** A protected call, as one pattern sees it. Each attempt that a driver starts has a `Call` of its own. */
export interface Call extends Origin {
  readonly policy: RunningPolicy
  readonly options: RunOptions
  /** The whole call: the same object for all of its attempts. */
  readonly root: Call
  /** The caller's key, unless a driver has chosen another for this attempt. */
  readonly key: string | undefined
  readonly tenant: string | undefined
  /** Of its priority: 0 for the highest. */
  readonly rank: Rank
  readonly idempotent: boolean
  /** A hedge takes only what is free, and never waits. */
  readonly speculative: boolean
  /** Whether another attempt of the call has succeeded, so that interrupting this one says nothing of the dependency. */
  readonly superseded: boolean
  /** How many attempts of the whole call have started. */
  readonly attempts: number
  readonly timeout: number
  readonly deadline: number
  readonly clock: Clock.Clock
  readonly timers: Timers
  /** The running attempt, of any policy, whose work made this call. */
  readonly enclosing: Call | undefined
  /** How many time limits enclose it. Of timers that are due together, the deeper fires first. */
  readonly depth: number
  now(): number
  /** The time until the deadline, or until an enclosing timeout interrupts this call. Its own `timeout` may end it sooner. */
  remaining(): number
  /** Whether the guards that it has passed allow a retry or a hedge. */
  allowsAnother(): boolean
  /** A permit that this attempt had when its work started. */
  ownPermit<P extends Permit>(matches: (permit: Permit) => permit is P): P | undefined
  /** A permit that an enclosing attempt holds. A guard that would wait for that attempt to end would wait for ever. */
  enclosingPermit<P extends Permit>(matches: (permit: Permit) => permit is P): P | undefined
  /** For a call whose deadline passes before its attempt can start. */
  refuseLate(): Refusal<DeadlineExceeded>
  /** Counts and reports a deadline that passes while the call waits for a `shared` attempt that has started. */
  expire(): DeadlineExceeded
  /** Asks a user's callback. One that throws is logged once and gives `undefined`, so the caller keeps its result. */
  consult<In, Out>(option: string, callback: (input: In) => Out, input: In): Out | undefined
}

/** A call whose work is running, as its adapter sees it. */
export interface Attempt extends Call {
  readonly startedAt: number
  /** Keeps the attempt's permits after its work has returned. `dispose` frees what the work left open. It has one hold. */
  hold(dispose?: (exit: AnyExit) => Effect.Effect<void>): Hold
  /** Whether it has run so long that the dependency, and not the caller's patience, would be at fault for its end. */
  showsHang(): boolean
}

/**
 * An attempt that goes on after its work has returned, as a stream or a response's body does. The engine closes one that
 * a driver sets aside. That of the call's last attempt is the adapter's to close, however the call ended.
 */
export interface Hold {
  readonly closed: boolean
  /** Makes the attempt count as this failure once it closes, if the failure counts against the dependency. */
  fail(cause: Cause.Cause<unknown>): void
  /** `onExpiry` must not throw. The timer stops when the attempt closes. */
  timer(onExpiry: (error: TimedOut | DeadlineExceeded) => void): HoldTimer
  /** For work that cannot be stopped: the hold stays the adapter's to close, even if a driver sets the attempt aside. */
  keepOpen(): void
  /** Gives the permits back. It does nothing the second time. */
  close(exit?: AnyExit): Effect.Effect<void>
}

export interface HoldTimer {
  /** Expires `timeout` after `since`, which is now by default, or at the call's deadline if that is sooner. */
  limit(timeout: number, since?: number): void
  /** The limit still applies, but the process no longer stays alive just to enforce it. */
  moveToBackground(): void
}

/** How an attempt ended, or why none started. */
export interface Result extends Origin {
  readonly call: Attempt
  readonly exit: AnyExit
  readonly outcome: Outcome
  readonly reading: Reading
  /** Whether the work started. If not, even a write is safe to try again. */
  readonly started: boolean
  /** Whether the caller or a deadline cut it short, before it could tell us anything. */
  readonly abandoned: boolean
  /** Whether an adapter held the attempt open, permits and all. */
  readonly held: boolean
  /** The time in the dependency alone. */
  readonly elapsed: number
  /** The same result, as the caller is to get it, and as the patterns further out are to read it. */
  withExit(exit: AnyExit, reading?: Reading): Result
  /** Why another attempt of the call would be wrong: this one may have taken effect, or the peer has retried it. */
  forbidsRetry(): "NotIdempotent" | "AlreadyRetried" | undefined
  /** Whether the guards that it passed allow a retry. */
  allowsAnother(): boolean
  /** Frees what it holds, such as a response's body. The engine does so for every result that a driver does not return. */
  discard(): Effect.Effect<void> | undefined
}

/** What a guard hands to a call that it admits. Every member is optional. */
export interface Permit<E = unknown> {
  /** Delays the call, which can be interrupted meanwhile. It may end in a refusal, or in a further guard to pass. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a plain `Effect.sleep` must fit
  readonly ready?: Effect.Effect<Refusal<E> | Guard<E> | void, unknown> | undefined
  /** Whether `ready` heeds the deadline itself, as a `Waiter`'s does. If not, the engine ends the wait then. */
  readonly heedsDeadline?: boolean
  /** Asks a standalone pattern to measure `Result.elapsed`, which costs a clock read. A policy always does. */
  readonly needsElapsed?: boolean
  /** False if no call inside the work will look for this permit, which spares a standalone pattern a change of context. */
  readonly needsNesting?: boolean
  /** A guard further in has delayed the call. Refuses it if it should no longer go. */
  recheck?(call: Call): Refusal<E> | undefined
  /** An attempt is about to start. It may return an effect to run in the work's place. */
  start?(attempt: Call, work: AnyEffect): unknown
  allowsAnother?(call: Call): boolean
  /** Whether an attempt that was interrupted after this long counts as a failure all the same. */
  showsHang?(attempt: Call, elapsed: number): boolean
  /** The result is known, though an adapter may still hold the attempt open. */
  observe?(result: Result): unknown
  /**
   * Runs exactly once, however the call ends, and after any hold has closed. A held attempt that then failed comes with
   * that failure. An Effect that this or `observe` returns is run, uninterruptibly.
   */
  leave?(result: Result): unknown
}

/** `undefined` admits the call, with nothing to give back. */
export type Decision<E = unknown> = Permit<E> | Refusal<E> | undefined

/** Admits, delays or refuses. */
export interface Guard<E = unknown> {
  /** An Effect here is uninterruptible, like an acquisition, so it must be quick. Wait in the permit's `ready`. */
  enter(call: Call): Decision<E> | Effect.Effect<Decision<E>>
  /** Whether a hedge could enter now without taking what another call needs. */
  hasSpare?(call: Call): boolean
}

export interface AttemptOptions {
  /** Picks the state of the patterns further in. */
  readonly key?: string | undefined
  readonly speculative?: boolean | undefined
  /** A guard that this attempt passes first. Its permit learns when the attempt starts, and how it ends. */
  readonly guard?: Guard | undefined
  /** For an attempt that serves several calls: it has no deadline, and is not discarded when this call ends. */
  readonly shared?: boolean | undefined
}

export interface Next {
  /**
   * An attempt, through every pattern further in. Nothing starts until it is run, and each run is a new attempt. But no
   * driver can repeat a write: its attempts take turns, and once one may have taken effect, the rest give its result.
   */
  (call: Call, options?: AttemptOptions): Effect.Effect<Result>
  /** Whether every guard further in has room for a hedge, under the call's key or this one. */
  hasSpare(call: Call, key?: string): boolean
  /** A failure from before the call, as the result of an attempt. */
  judge(call: Call, exit: AnyExit): Result
}

export type Drive<E = unknown> = Effect.Effect<Result | Refusal<E>, E>

/** Decides which attempts run, when, and under which key. Its Effects can be interrupted, as any other can. */
export interface Driver<E = unknown> {
  /** Takes the call over. With `undefined`, the engine makes one attempt, which costs less. */
  run?(call: Call, next: Next): Drive<E> | undefined
  /** For a driver that chooses keys: answers for the guards further in, when a hedge asks whether there is room. */
  hasSpare?(call: Call, next: Next): boolean
  /** Sees the result of the engine's own attempt, and may take over from there. */
  after?(call: Call, result: Result, next: Next): Drive<E> | undefined
}
