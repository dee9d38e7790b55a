import { AsyncResource } from "node:async_hooks"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Adapter, Options, Pattern } from "../../../src/extend/index.ts"
import * as Fallback from "../../../src/Fallback.ts"
import type * as Core from "../../../src/Policy.ts"
import type { CallOptions, Time } from "../options.ts"
import type { Opened } from "./build.ts"
import { plainError } from "./plain.ts"
import { type Caller, RunningAttempt, type Work } from "./RunningAttempt.ts"
import { runToPromise, toPromise } from "./run.ts"

export interface EngineOptions extends Adapter.Options {
  readonly fallback: Fallback.Fallback<unknown, unknown, unknown> | undefined
}

/** Makes the Effect of one call. */
export type Protect = (options: EngineOptions, caller: Caller) => Adapter.AnyEffect

const fallbackOf = (substitute: (error: unknown) => unknown): EngineOptions["fallback"] =>
  Fallback.orElse(
    (error) => Effect.tryPromise({ try: async () => substitute(plainError(error)), catch: (thrown) => thrown }),
    { on: "failure" }
  )

/** Turns calls with plain options into the engine's, for one policy or balancer. */
export class Runner {
  closed = false
  private readonly core: Core.Policy<unknown>
  private readonly policy: Adapter.RunningPolicy
  private readonly context: Context.Context<never>
  private readonly startDirectly: Adapter.StartCall
  private joining: Adapter.AnyFiber | undefined
  private readonly holdAbandonedFor: number

  constructor({ policy: core, context, joining }: Opened<Core.Policy<unknown>>, holdAbandonedFor: number) {
    this.core = core
    this.policy = Adapter.inspect(core)
    this.context = context
    this.startDirectly = Adapter.direct(core, context)
    this.joining = joining
    joining?.addObserver((exit) => {
      if (exit._tag === "Success") this.joining = undefined
    })
    this.holdAbandonedFor = holdAbandonedFor
  }

  /** `work` is the user's function, and `start` calls it. */
  run<A>(work: unknown, given: CallOptions<unknown, never> | undefined, start: Work): Promise<A> {
    const needsFiber = this.closed || this.joining || given?.fallback !== undefined || RunningAttempt.enclosing()
    if (needsFiber || this.check(work, given)) {
      return this.runEffect(work, given, (options, caller) =>
        this.core.protectWith(options as never)(Adapter.fromTask(RunningAttempt.task(start, caller)))
      )
    }
    const caller = this.callerOf(given)
    const task = RunningAttempt.task(start, caller)
    const options = given ? engineOptions(given, undefined) : noOptions
    return toPromise(this.policy.name, caller.signal, (onExit) => this.startDirectly(task, options, onExit))
  }

  runEffect<A>(work: unknown, given: CallOptions<unknown, never> | undefined, protect: Protect): Promise<A> {
    const { policy, context, joining } = this
    const invalid = this.check(work, given)
    if (invalid) return runToPromise(policy.name, invalid, context)
    const caller = this.callerOf(given)
    const enclosing = RunningAttempt.enclosing()
    const call = this.closed ? Effect.interrupt : protect(engineOptions(given ?? {}, enclosing?.attempt), caller)
    const effect = joining ? Effect.andThen(Fiber.join(joining), call) : call
    return runToPromise(policy.name, effect as Effect.Effect<A, unknown>, enclosing?.context ?? context, caller.signal)
  }

  private callerOf(given: CallOptions<unknown, never> | undefined): Caller {
    const asyncContext = new AsyncResource("effect-resilience")
    return { signal: given?.signal ?? undefined, asyncContext, holdAbandonedFor: this.holdAbandonedFor }
  }

  private check(work: unknown, given: CallOptions<unknown, never> | undefined): Effect.Effect<never> | undefined {
    const { name } = this.policy
    if (typeof work !== "function") return Options.badArgument(name, "work", work, "a function that starts the call")
    if (!given) return undefined
    const { signal, timeout, deadline, fallback } = given
    if (given instanceof AbortSignal) return Options.badArgument(name, "options", "a signal", "{ signal }")
    if (timeout !== undefined && Options.readPositiveMillis(timeout) === undefined) {
      return Options.badArgument(name, "timeout", timeout, 'milliseconds above 0, or a duration such as "2 seconds"')
    }
    if (signal && typeof signal.addEventListener !== "function") {
      return Options.badArgument(name, "signal", signal, "an AbortSignal, such as a controller's `signal`")
    }
    if (deadline !== undefined && Options.readMillis(deadline) === undefined) {
      return Options.badArgument(name, "deadline", deadline, 'milliseconds, or a duration such as "2 seconds"')
    }
    return fallback === undefined || typeof fallback === "function"
      ? undefined
      : Options.badArgument(name, "fallback", fallback, "a function from the error to an answer")
  }
}

const none = Number.POSITIVE_INFINITY

const millisOf = (time: Time | undefined): number | undefined => (time === undefined ? time : Options.readMillis(time))

const engineOptions = (given: CallOptions<unknown, never>, enclosing: Adapter.Attempt | undefined): EngineOptions => ({
  key: given.key,
  idempotent: given.idempotent,
  cost: given.cost,
  actualCost: given.actualCost,
  coalesce: given.coalesce,
  priority: given.priority ?? (enclosing && Pattern.priorities[enclosing.rank]),
  tenant: given.tenant ?? enclosing?.tenant,
  timeout: millisOf(given.timeout),
  deadline: Math.min(millisOf(given.deadline) ?? none, (enclosing && RunningAttempt.timeLeftIfAbandoned()) ?? none),
  fallback: given.fallback && fallbackOf(given.fallback)
})

const noOptions = engineOptions({}, undefined)
