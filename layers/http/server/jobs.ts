// What a shutdown does with the program's work queues. Any of its servers may submit to them, so only the last to finish
// its requests closes them.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { registry } from "../../../src/extend/Extension.ts"
import { Workers } from "../../../src/internal/workQueue/Workers.ts"

type Registry = Effect.Success<typeof registry>

/** Call either one only when the server's requests can submit nothing more. */
export interface Jobs {
  readonly finish: Effect.Effect<unknown, unknown>
  /** For when the grace period is over. */
  readonly cancel: Effect.Effect<void>
}

/** How many of a program's servers may still submit jobs. */
const submitters = new WeakMap<Registry, number>()

/** Adds a server to the count. The Effect that it returns takes the server off again, and says whether it was the last. */
const countServer = (program: Registry): Effect.Effect<boolean> => {
  const count = (change: number): number => {
    const servers = (submitters.get(program) ?? 0) + change
    submitters.set(program, servers)
    return servers
  }
  let wasLast: boolean | undefined
  count(1)
  return Effect.sync(() => {
    wasLast ??= count(-1) === 0
    return wasLast
  })
}

const onEveryQueue = (
  { members }: Registry,
  act: (queue: Workers<unknown, unknown>) => Effect.Effect<void>
): Effect.Effect<void> => {
  const queues = members.filter((member) => member instanceof Workers)
  return Effect.forEach(queues, act, { concurrency: "unbounded", discard: true })
}

/** `own` is the user's replacement for draining the queues. */
export const makeJobs: (own: Effect.Effect<unknown, unknown> | undefined) => Effect.Effect<Jobs, never, Scope.Scope> =
  Effect.fnUntraced(function* (own) {
    const program = yield* registry
    const leave = yield* Effect.acquireRelease(
      Effect.sync(() => countServer(program)),
      (leave) => leave
    )
    if (own) return { finish: Effect.andThen(leave, own), cancel: Effect.asVoid(leave) }
    return {
      // The others wait too, since their jobs may need a policy or a client that closes with them.
      finish: Effect.flatMap(leave, (last) => onEveryQueue(program, (queue) => (last ? queue.drain : queue.caughtUp))),
      cancel: Effect.flatMap(leave, (last) =>
        last ? onEveryQueue(program, (queue) => queue.cancelAll()) : Effect.void
      )
    }
  })
