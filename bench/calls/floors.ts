// What a row costs with no pattern's logic at all: only the operations of Effect that its guarantees stand on.
import { Clock, Context, Effect, Fiber } from "effect"
import { call, type Setup, withEffect } from "./contestant.ts"

const StartedAt = Context.Reference<bigint>("bench/StartedAt", { defaultValue: () => 0n })

/** Whatever is taken before the work comes back after it, however it ends, and the end is timed. */
const bracketed = (work: Effect.Effect<number>): Effect.Effect<number> =>
  Effect.uninterruptibleMask((restore) => {
    const clock = (Fiber.getCurrent() as Fiber.Fiber<unknown>).getRef(Clock.Clock)
    return Effect.onExitPrimitive(restore(work), () => void clock.monotonicTimeNanosUnsafe())
  })

/** On a fiber that a timer could interrupt, and that can read how long it has. No timer is set. */
const onChildFiber: Effect.Effect<number> = Effect.callback((resume) => {
  const caller = Fiber.getCurrent() as Fiber.Fiber<unknown>
  const now = caller.getRef(Clock.Clock).monotonicTimeNanosUnsafe()
  const child = Effect.runForkWith(Context.add(caller.context, StartedAt, now))(call)
  child.addObserver(resume)
  return Effect.suspend(() => Fiber.interrupt(child))
})

export const floor: Record<"inline" | "timed", Setup> = {
  inline: withEffect(Effect.succeed(() => bracketed(call))),
  timed: withEffect(Effect.succeed(() => bracketed(onChildFiber)))
}
