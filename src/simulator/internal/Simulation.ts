import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import { CurrentCaller } from "../../internal/caller.ts"
import { LinkedList } from "../../internal/collections/LinkedList.ts"
import { firstError } from "../../internal/errors.ts"
import { InvalidScenario } from "../Errors.ts"
import type { Result } from "../Result.ts"
import type { RecordedCalls } from "../Scenario.ts"
import { startArrivals } from "./arrivals.ts"
import type { Client } from "./Client.ts"
import type { Request } from "./Dependency.ts"
import type { Chance } from "./latency.ts"
import { callsThatFit, heapAdvice } from "./memory.ts"
import type { CallOptions, OwnTrouble, Plan, PlannedPhase, Source } from "./Plan.ts"
import type { Cell } from "./periods.ts"
import { Recorder } from "./Recorder.ts"
import { Replicas } from "./Replicas.ts"
import { limits } from "./schema.ts"
import type { Ending, Tally } from "./Tally.ts"
import { takeTurns } from "./turns.ts"
import type { VirtualTime } from "./VirtualTime.ts"

/** How long calls that are under way at the end may go on. */
const graceMillis = 600_000

class Call implements Request {
  attempts = 0
  readonly slowdown: number
  readonly trouble: OwnTrouble
  private readonly tally: Tally

  constructor({ source, tally }: Cell, slowdown: number) {
    this.slowdown = slowdown
    this.trouble = source.trouble
    this.tally = tally
  }

  waited(millis: number): void {
    this.tally.served++
    this.tally.queueWait += millis
  }

  endingOf(exit: Exit.Exit<unknown, unknown>): Ending {
    if (Exit.isSuccess(exit)) return exit.value === this ? "succeeded" : "degraded"
    if (Cause.hasInterruptsOnly(exit.cause)) return "timedOut"
    if (this.attempts === 0) return "refused"
    const error = firstError(exit)
    return error instanceof TimedOut || error instanceof DeadlineExceeded ? "timedOut" : "failed"
  }
}

/** Starts a call, on the client whose turn it is. */
type Launch = (attempt: Effect.Effect<unknown, unknown>, row?: RecordedCalls) => Fiber.Fiber<unknown, unknown>

/** Flattened, because every call looks things up in it and adds to it. */
const contextFor = (
  { priority = "normal", tenant }: CallOptions,
  clock: Clock.Clock,
  context: Context.Context<never>
) =>
  Context.makeUnsafe(
    context.pipe(Context.add(CurrentCaller, { priority, tenant }), Context.add(Clock.Clock, clock)).mapUnsafe
  )

interface Setting {
  readonly time: VirtualTime
  readonly clients: ReadonlyArray<Client>
  /** What the calls run with. */
  readonly context: Context.Context<never>
  /** Separate streams of chance, so that every policy meets the same arrivals. */
  readonly loadChance: Chance
  readonly dependencyChance: Chance
}

/** One run of a plan: sends the load through the clients to the dependency, and records how each call ends. */
export class Simulation {
  started = 0
  private readonly plan: Plan
  private readonly setting: Setting
  private readonly recorder: Recorder
  private readonly replicas: Replicas
  private readonly open = new LinkedList<Fiber.Fiber<unknown, unknown>>()
  private readonly done = Deferred.makeUnsafe<void, InvalidScenario>()
  private readonly openBreakers = new Set<string>()
  private readonly callsThatFit = callsThatFit()
  private phase = 0
  private attempts = 0
  private arriving = true

  constructor(plan: Plan, setting: Setting) {
    this.plan = plan
    this.setting = setting
    this.recorder = new Recorder(plan)
    setting.time.startStopwatch()
    this.replicas = new Replicas(setting.time, setting.dependencyChance, (plan.phases[0] as PlannedPhase).replicas)
  }

  run(seed: number | string): Effect.Effect<Result, InvalidScenario> {
    const stopCalls = Effect.suspend(() => {
      this.arriving = false
      return Fiber.interruptAll(this.open.toArray())
    })
    return Effect.sync(() => this.start()).pipe(
      Effect.andThen(Deferred.await(this.done)),
      Effect.ensuring(stopCalls),
      Effect.map(() => this.recorder.finish(seed))
    )
  }

  // Timers that are due together fire in this order: a step is read, the phase changes, and then calls arrive.
  private start(): void {
    const { plan, recorder, replicas } = this
    const { time, clients, loadChance } = this.setting
    for (let index = 0; index < recorder.stepCount; index++) {
      time.at(Math.min((index + 1) * plan.step, plan.duration), () => {
        const limit = clients[0]?.limit()
        const totalLimit =
          limit === undefined ? undefined : clients.reduce((sum, client) => sum + (client.limit() ?? 0), 0)
        const openBreakers = this.openBreakers.size
        recorder.stepEnded(index, { ...replicas.gauges(), limit, totalLimit, openBreakers })
      })
    }
    for (const phase of recorder.phases.slice(1)) {
      time.at(phase.from, () => {
        this.phase++
        replicas.change(phase.replicas)
      })
    }
    time.at(plan.duration, () => {
      this.arriving = false
      this.endIfQuiet()
    })
    time.at(plan.duration + graceMillis, () => Deferred.doneUnsafe(this.done, Effect.void))
    for (const [index, client] of clients.entries()) {
      client.watchBreakers(({ key, to }, breaker) => {
        const isShown = index === 0 && breaker === 0 && (key === undefined || key === plan.sources[0]?.options.key)
        if (isShown) recorder.breakerEntered(time.now, to)
        if (to === "Open") recorder.detection.breakerOpened(time.now)
        const id = JSON.stringify([index, breaker, key])
        if (to === "Open" || to === "HalfOpen" || to === "ForcedOpen") this.openBreakers.add(id)
        else this.openBreakers.delete(id)
      })
    }
    for (const [index, source] of plan.sources.entries()) {
      const launch = this.launcherFor(source)
      startArrivals(time, loadChance, source, (row) => {
        if (this.arriving) this.startCall(index, source, launch, row)
        return this.arriving
      })
    }
  }

  private launcherFor(source: Source): Launch {
    const { clients, context } = this.setting
    const clocks = new Set(clients.map(({ clock }) => clock))
    const runners = new Map(
      [...clocks].map((clock) => [clock, Effect.runForkWith(contextFor(source.options, clock, context))])
    )
    const launchers = clients.map((client): Launch => {
      const protect = client.protectWith(source.options)
      const runFork = runners.get(client.clock) as Launch
      return (attempt, row) => {
        if (row === undefined || (row.tenant ?? row.key ?? row.cost) === undefined) return runFork(protect(attempt))
        const { tenant = source.options.tenant, key = source.options.key, cost = source.options.cost } = row
        const options = { priority: source.options.priority, tenant, key, cost }
        const run =
          tenant === source.options.tenant ? runFork : Effect.runForkWith(contextFor(options, client.clock, context))
        return run(client.protectWith(options)(attempt))
      }
    })
    const next = takeTurns(clients.length, source.shares)
    return (attempt, row) => (launchers[next()] as Launch)(attempt, row)
  }

  private startCall(sourceIndex: number, source: Source, launch: Launch, row: RecordedCalls | undefined): void {
    const { time } = this.setting
    const { patience, recorded, options } = source
    const tenant =
      row?.tenant === undefined ? options.tenant : recorded?.tenants.has(row.tenant) ? row.tenant : undefined
    const cell = this.recorder.cellFor(this.phase, sourceIndex, tenant)
    const call = new Call(cell, row?.slowdown ?? source.slowdown)
    cell.slowdowns += call.slowdown
    const startedAt = time.now
    this.started++
    this.recorder.callStarted(startedAt)
    const fiber = launch(
      this.replicas.call(call, (replica) => this.countAttempt(call, replica)),
      row
    )
    const place = this.open.join(fiber)
    const leaving = patience === undefined ? undefined : time.at(startedAt + patience, () => fiber.interruptUnsafe())
    fiber.addObserver((exit) => {
      this.open.leave(place)
      if (leaving) time.cancel(leaving)
      // A defect is a fault in the policy or its callbacks, which no figure should hide.
      if (Exit.isFailure(exit) && Cause.hasDies(exit.cause)) this.abort(Effect.die(Cause.squash(exit.cause)))
      const ending = call.endingOf(exit)
      this.recorder.callEnded(cell.tally, startedAt, time.now, ending, call.attempts)
      this.endIfQuiet()
    })
    if (this.open.size > limits.openCalls) {
      this.refuse("calls under way", limits.openCalls, "lower the rate, or give the policy a shorter timeout")
    } else if (this.open.size > this.callsThatFit) this.refuse("calls under way", this.callsThatFit, heapAdvice)
  }

  private countAttempt(call: Call, replica: number): void {
    this.recorder.attemptSent(this.setting.time.now, replica, call.attempts++ > 0, this.replicas.inFlight)
    if (++this.attempts === limits.attempts + 1)
      this.refuse("attempts", limits.attempts, "lower the rate or the retries")
  }

  private endIfQuiet(): void {
    if (!this.arriving && this.open.size === 0) Deferred.doneUnsafe(this.done, Effect.void)
  }

  private refuse(what: string, limit: number, advice: string): void {
    const most = limit.toLocaleString("en")
    const value = `over ${most} after ${+(this.setting.time.now / 1000).toFixed(1)} s`
    const problems = [{ option: `the number of ${what}`, value, allowed: `at most ${most}: ${advice}` }]
    this.abort(Effect.fail(new InvalidScenario({ scenario: this.plan.name, problems })))
  }

  private abort(failure: Effect.Effect<never, InvalidScenario>): void {
    this.arriving = false
    Deferred.doneUnsafe(this.done, failure)
  }
}
