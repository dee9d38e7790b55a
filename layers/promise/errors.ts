/** The errors that policies add. They are the root entry's classes, described with no Effect type. */
import * as Errors from "../../src/Errors.ts"

interface PolicyError<Name extends string> extends Error {
  readonly name: Name
  /** The name of the policy that raised it. */
  readonly policy: string
  /** How long to wait before trying again, where that is known. */
  readonly retryAfterMs: number | undefined
}

/** An attempt ran past its timeout. It may still have taken effect. */
export interface TimedOut extends PolicyError<"TimedOut"> {}

/** The time for the whole call ran out. An attempt may have taken effect. */
export interface DeadlineExceeded extends PolicyError<"DeadlineExceeded"> {}

export interface CircuitOpen extends PolicyError<"CircuitOpen"> {
  readonly reason: "Open" | "HalfOpen" | "ForcedOpen"
}

export interface BulkheadFull extends PolicyError<"BulkheadFull"> {
  readonly reason: "NoPermit" | "QueueFull" | "WaitedTooLong" | "Shed" | "TenantAtCap" | "TooManyKeys" | "Draining"
}

export interface RateLimited extends PolicyError<"RateLimited"> {
  readonly reason: "Spent" | "QueueFull" | "CostTooHigh" | "TooManyKeys" | "StoreUnavailable"
  /** Which limit refused: `"main"`, or a name under `also`. */
  readonly limit: string
}

/** The dependency has been refusing calls, so this one was not sent. */
export interface Throttled extends PolicyError<"Throttled"> {}

/** A balancer had no target to call. */
export interface NoTargets extends PolicyError<"NoTargets"> {}

/** Options that cannot work. It lists every wrong one. */
export interface InvalidPolicy extends Error {
  readonly name: "InvalidPolicy"
  readonly policy: string
  readonly problems: ReadonlyArray<{ readonly option: string; readonly value: string; readonly allowed: string }>
}

/** Errors that promise that no attempt started. */
export type Refusal = CircuitOpen | BulkheadFull | RateLimited | Throttled | NoTargets

export type ResilienceError = TimedOut | DeadlineExceeded | Refusal

/** For `instanceof`. */
export type ErrorClass<Instance> = abstract new (...args: never) => Instance

const described = <Instance>(kind: ErrorClass<Error>): ErrorClass<Instance> => kind as ErrorClass<Instance>

export const TimedOut: ErrorClass<TimedOut> = described(Errors.TimedOut)
export const DeadlineExceeded: ErrorClass<DeadlineExceeded> = described(Errors.DeadlineExceeded)
export const CircuitOpen: ErrorClass<CircuitOpen> = described(Errors.CircuitOpen)
export const BulkheadFull: ErrorClass<BulkheadFull> = described(Errors.BulkheadFull)
export const RateLimited: ErrorClass<RateLimited> = described(Errors.RateLimited)
export const Throttled: ErrorClass<Throttled> = described(Errors.Throttled)
export const NoTargets: ErrorClass<NoTargets> = described(Errors.NoTargets)
export const InvalidPolicy: ErrorClass<InvalidPolicy> = described(Errors.InvalidPolicy)

export const isRefusal = (error: unknown): error is Refusal => Errors.isRefusal(error)

export const isResilienceError = (error: unknown): error is ResilienceError => Errors.isResilienceError(error)

/** The call was queued when its policy closed, or came later. */
export class PolicyClosed extends Error {
  override readonly name = "PolicyClosed"
  readonly policy: string

  constructor(policy: string) {
    super(`${policy}: the policy has closed`)
    this.policy = policy
  }
}
