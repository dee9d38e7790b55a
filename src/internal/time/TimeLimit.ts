import * as Context from "effect/Context"

/** A deadline that its owner may put off, as a server does once a handler has returned a streamed body. */
export interface Liftable {
  deadline: number
}

/** How long the current fiber may run. Child fibers inherit it with the rest of the context. */
export interface TimeLimit {
  /** The nearest deadline. Every policy below enforces it, even on work that is forked and left behind. */
  readonly deadline: number
  /** `deadline` is the earlier of these two. */
  readonly firmDeadline: number
  readonly liftable: Liftable | undefined
  /** The nearest deadline or timeout. Only its owner enforces a timeout, and it lapses with its attempt. */
  readonly stopsAt: number
  /** How many limits enclose this one. */
  readonly depth: number
  /** Puts off this limit's interruption, and those of the limits around it, until the result is called. */
  shield(): () => void
}

export const noTimeLimit: TimeLimit = {
  deadline: Number.POSITIVE_INFINITY,
  firmDeadline: Number.POSITIVE_INFINITY,
  liftable: undefined,
  stopsAt: Number.POSITIVE_INFINITY,
  depth: 0,
  shield: () => () => {}
}

export const CurrentTimeLimit: Context.Reference<TimeLimit> = Context.Reference("effect-resilience/TimeLimit", {
  defaultValue: () => noTimeLimit
})
