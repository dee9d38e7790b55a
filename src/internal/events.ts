// The events that the engine itself reports. Each pattern declares its own.
import type { DeadlineExceeded, Refusal, TimedOut } from "../Errors.ts"

export interface Event<Tag extends string = string> {
  readonly _tag: Tag
  readonly policy: string
  readonly key: string | undefined
}

export interface Refused extends Event<"Refused"> {
  /** A `DeadlineExceeded` here means that the time was up before the attempt could start. */
  readonly error: Refusal | DeadlineExceeded
}

/** An attempt was interrupted because its time was up. */
export interface Expired extends Event<"Expired"> {
  readonly error: TimedOut | DeadlineExceeded
}

export interface FellBack extends Event<"FellBack"> {
  readonly error: unknown
}

/** New settings took effect. */
export interface Reloaded extends Event<"Reloaded"> {}

/** From a pattern in the policy's `patterns`. The engine reports each of its refusals so, with the `error`. */
export interface Custom extends Event<"Custom"> {
  readonly message: string
  readonly error?: unknown
}
