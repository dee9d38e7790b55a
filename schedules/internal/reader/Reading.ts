import type { Clues } from "./clues.ts"

export const outcomes = [
  "success",
  "ignored",
  "conflict",
  "transient",
  "overloaded",
  "unsent",
  "exhausted",
  "fatal"
] as const

export type Outcome = (typeof outcomes)[number]

/** Gives a response's header by its name in lower case. It never throws. */
export type HeaderLookup = (name: string) => string | undefined

/** What a call's result says of the dependency, and of trying again. */
export interface Reading {
  readonly outcome: Outcome
  /** What the outcome was read from, such as `"status 404"` or `"code ECONNREFUSED"`. It holds no secrets. */
  readonly source: string | undefined
  /** The HTTP status, if there is one. */
  readonly status: number | undefined
  /** The wait that the result asks for, in milliseconds. */
  readonly retryAfter: number | undefined
  /** False when the result itself says that no retry can help. True is no proof that a retry is safe. */
  readonly retryable: boolean
  readonly headers: HeaderLookup | undefined
}

/** An outcome, and what it was read from. */
export interface Verdict {
  readonly outcome: Outcome
  readonly source: string | undefined
  readonly retryable?: false
}

/** Judges one error of a chain, or leaves it to the others. `chain` starts with the errors around it. */
export type Judge = (clues: Clues, chain: ReadonlyArray<Clues>) => Verdict | undefined

/** Makes a table from lists of names that are separated by white space. */
export const outcomesByName = (lists: { readonly [O in Outcome]?: string }): ReadonlyMap<unknown, Outcome> =>
  new Map(outcomes.flatMap((outcome) => lists[outcome]?.split(/\s+/).map((name) => [name, outcome] as const) ?? []))

/** For an outcome that a table gave. Its `"ignored"`, `"exhausted"` and `"fatal"` would all come again. */
export const verdictOf = (outcome: Outcome, source: string): Verdict =>
  outcome === "ignored" || outcome === "exhausted" || outcome === "fatal"
    ? { outcome, source, retryable: false }
    : { outcome, source }
