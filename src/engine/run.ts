// Runs a call inwards through its stages, and its result outwards. All of it is uninterruptible but for waits, drivers
// and the work, so nothing can come between a guard's admitting a call and the record that makes it leave.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { isResilienceError } from "../Errors.ts"
import type { AnyEffect, AnyExit, AnyFiber, Decision, Drive, Guard, Next, Permit } from "../extend/contract.ts"
import { Refusal } from "../extend/Refusal.ts"
import type { Custom, Refused } from "../internal/events.ts"
import { withoutTimeLimits } from "../internal/time/TimeLimit.ts"
import { Attempts } from "./Attempts.ts"
import { Call } from "./Call.ts"
import { Frame, type Stage } from "./Frame.ts"
import { Result } from "./Result.ts"
import { runStarted, start } from "./work.ts"

const failWith = (call: Call, cause: Cause.Cause<unknown>): AnyEffect => fail(call, Exit.failCause(cause))

/** Goes on after an effect, in a new step, however it ends. `given` is passed on, which spares a waiting call a closure. */
const after = <A, Given>(
  call: Call,
  effect: Effect.Effect<A, unknown>,
  given: Given,
  onSuccess: (call: Call, value: A, given: Given) => AnyEffect,
  onFailure: (call: Call, cause: Cause.Cause<unknown>, given: Given) => AnyEffect = failWith
): AnyEffect =>
  Effect.matchCauseEffect(effect, {
    onSuccess: (value) => {
      call.beginStep()
      return call.endStep(onSuccess(call, value, given))
    },
    onFailure: (cause) => {
      call.beginStep()
      return call.endStep(onFailure(call, cause, given))
    }
  })

/** Ends a call whose work has not started. */
export const fail = (call: Call, exit: AnyExit): AnyEffect => leave(call, new Result(call, exit, call.top))

const refused = (call: Call, { error, exit }: Refusal): Result => {
  const { policy, key } = call
  const event = isResilienceError(error)
    ? { _tag: "Refused", policy: policy.name, key, error }
    : { _tag: "Custom", policy: policy.name, key, error, message: "refused a call" }
  policy.emit(event as Refused | Custom, call)
  return new Result(call, exit, call.top, undefined, false)
}

/** What `enter` gives a direct call that every stage has admitted. It is never run. */
export const reachedWork: AnyEffect = Effect.suspend(() => Effect.void)

/** Enters the stages from `from` on, after `first` if it is given, and then runs the work. */
export const enter = (call: Call, from: number, first?: Guard): AnyEffect => {
  const { stages } = call
  try {
    const stopped = first && admit(call, first.enter(call), from)
    if (stopped) return stopped
    for (let index = from; index < stages.length; index++) {
      const stage = stages[index] as Stage
      const { guard } = stage.holder
      const diverted = guard ? admit(call, guard.enter(call), index + 1) : offerCall(call, stage)
      if (diverted) return diverted
    }
    if (call.policy.timed && call.now() >= call.deadline) return leave(call, refused(call, call.refuseLate()))
    return call.direct ? reachedWork : runStarted(call, start(call), leave)
  } catch (defect) {
    return fail(call, Exit.die(defect))
  }
}

/** `Effect.isEffect` serves every caller in the program, so V8 cannot specialise it, and it costs more than most guards. */
const isPending = (decision: Permit | Effect.Effect<Decision>): decision is Effect.Effect<Decision> =>
  (decision as { readonly pipe?: unknown }).pipe !== undefined && Effect.isEffect(decision)

/** Acts on a guard's decision. Returns undefined if the call can go straight on to the stage at `next`. */
const admit = (call: Call, decision: Decision | Effect.Effect<Decision>, next: number): AnyEffect | undefined => {
  if (decision === undefined) return undefined
  if (decision instanceof Refusal) return leave(call, refused(call, decision))
  if (isPending(decision)) return after(call, decision, next, decided)
  call.top = new Frame(call.top, decision, undefined, call.key)
  const { ready } = decision
  return ready && after(call, call.restore(decision.heedsDeadline ? ready : untilDeadline(call, ready)), next, waited)
}

const decided = (call: Call, decision: Decision, next: number): AnyEffect =>
  admit(call, decision, next) ?? enter(call, next)

type Ready = Effect.Effect<unknown, unknown>

const untilDeadline = (call: Call, ready: Ready): Ready =>
  Number.isFinite(call.deadline)
    ? Effect.timeoutOrElse(ready, {
        duration: call.deadline - call.now(),
        orElse: () => Effect.succeed(call.refuseLate())
      })
    : ready

/** The guards that admitted the call before the wait may have changed their minds since. */
const recheck: Guard = {
  enter: (call) => {
    for (let frame = (call as Call).top; frame; frame = frame.outer) {
      const refusal = frame.permit?.recheck?.(call)
      if (refusal) return refusal
    }
    return undefined
  }
}

const waited = (call: Call, answer: unknown, next: number): AnyEffect => {
  if (answer instanceof Refusal) return leave(call, refused(call, answer))
  const further = Predicate.hasProperty(answer, "enter") ? (answer as Guard) : undefined
  return enter(call, next, further ? { enter: () => recheck.enter(call) ?? further.enter(call) } : recheck)
}

/** Lets a driver take the call over now, or else once there is a result. */
const offerCall = (call: Call, stage: Stage): AnyEffect | undefined => {
  const taken = stage.driver?.run?.(call, stage.next)
  if (taken) return drive(call, taken)
  if (stage.driver?.after) call.top = new Frame(call.top, undefined, stage, call.key)
  return undefined
}

/** Runs a driver, closes the attempts that it sets aside, and leaves with its result. */
const drive = (call: Call, driver: Drive, first?: Result): AnyEffect => {
  const attempts = new Attempts()
  if (first) attempts.add(first)
  call.driven = attempts
  return after(call, call.restore(driver), attempts, driverEnded, driverFailed)
}

const driverEnded = (call: Call, last: unknown, attempts: Attempts): AnyEffect => {
  const result = attempts.conclude(
    last instanceof Result ? last : last instanceof Refusal ? refused(call, last) : notAResult(call)
  )
  return cleanUp(call, attempts.close(result), result, leave) ?? leave(call, result)
}

const driverFailed = (call: Call, cause: Cause.Cause<unknown>, attempts: Attempts): AnyEffect =>
  driverEnded(call, new Result(call, Exit.failCause(cause), call.top), attempts)

const notAResult = (call: Call): Result =>
  new Result(call, Exit.die(new TypeError("A driver must end with the result of `next`, or a refusal")), call.top)

/** If `rest` is an Effect, runs it and goes on with the same result. */
const cleanUp = (
  call: Call,
  rest: unknown,
  result: Result,
  then: (call: Call, result: Result) => AnyEffect
): AnyEffect | undefined => {
  if (rest === undefined || !Effect.isEffect(rest)) return undefined
  const goOn = (): AnyEffect => then(call, result)
  return after(call, rest as AnyEffect, undefined, goOn, (_, cause) => {
    call.reportFault("a pattern failed as a call ended", cause)
    return goOn()
  })
}

/** A hook that throws is logged, and does not change the result. */
const runHook = (call: Call, permit: Permit, hook: "observe" | "leave", result: Result): unknown => {
  try {
    return hook === "observe" ? permit.observe?.(result) : permit.leave?.(result)
  } catch (defect) {
    return call.reportFault(`a permit's \`${hook}\` failed`, Cause.die(defect))
  }
}

/** Pops the innermost frame, which is a permit that has seen the result. */
const release = (call: Call, result: Result): AnyEffect | undefined => {
  const { permit, outer } = call.top as Frame
  call.top = outer
  if (permit?.leave === undefined || result.hold?.defer(permit, result)) return undefined
  return cleanUp(call, runHook(call, permit, "leave", result), result, leave)
}

const releaseAndLeave = (call: Call, result: Result): AnyEffect => release(call, result) ?? leave(call, result)

/** Shows the result to a driver, which may take the call over from here. */
const offerResult = (call: Call, { driver, next }: Stage, result: Result): AnyEffect | undefined => {
  try {
    const taken = driver?.after?.(call, result, next)
    return taken && drive(call, taken, result)
  } catch (defect) {
    return call.reportFault("a driver's `after` failed", Cause.die(defect))
  }
}

/** Takes a result out through the frames that are left, and ends the call with it. */
export const leave = (call: Call, result: Result): AnyEffect => {
  for (let frame = call.top; frame && frame !== call.base; frame = call.top) {
    const { permit, stage } = frame
    if (stage) call.top = frame.outer
    const diverted = permit
      ? (cleanUp(call, runHook(call, permit, "observe", result), result, releaseAndLeave) ?? release(call, result))
      : offerResult(call, stage as Stage, result)
    if (diverted) return diverted
  }
  if (call.isWhole) {
    const enclosing = call.depth > 0 ? call.enclosing : undefined
    if (enclosing && !call.idempotent && !result.tookNoEffect) enclosing.hasNestedWrite = true
    call.options.onResult?.(result)
    return result.exit
  }
  const late = call.siblings?.end(result)
  return late ? Effect.as(late, result) : Exit.succeed(result)
}

/** The way on for the driver that stands before `stages[from]`. */
export const nextAfter = (from: number): Next => {
  const next: Next = (given, chosen) => {
    const attempt = Effect.uninterruptibleMask((restore) => {
      const parent = given as Call
      const { driven } = parent
      const othersEnded = parent.idempotent && parent.options.concurrent !== false ? undefined : driven?.awaitIdle()
      if (othersEnded) return restore(Effect.andThen(othersEnded, next(given, chosen)))
      const final = driven?.final
      if (final) return Exit.succeed(final)
      const fiber = Fiber.getCurrent() as AnyFiber
      const call = new Call(parent.policy, parent.work, parent.options, fiber, restore, parent, chosen)
      call.siblings?.begin()
      return call.endStep(enter(call, from, chosen?.guard)) as Effect.Effect<Result>
    })
    return chosen?.shared ? withoutTimeLimits(attempt) : attempt
  }
  next.hasSpare = (given, key) => {
    const call: Call = key === undefined ? given : Object.create(given, { key: { value: key } })
    for (const { holder, driver, next } of call.stages.slice(from)) {
      if (driver?.hasSpare) return driver.hasSpare(call, next)
      if (holder.guard?.hasSpare?.(call) === false) return false
    }
    return true
  }
  next.judge = (call, exit) =>
    new Result(call as Call, exit, (call as Call).top, (call as Call).policy.read(call, exit), false)
  return next
}
