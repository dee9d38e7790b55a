import * as Effect from "effect/Effect"
import type { Call } from "../../extend/contract.ts"
import { CurrentTimeLimit } from "../../internal/time/TimeLimit.ts"
import { choiceAround } from "../../patterns/balancer/Choice.ts"
import type { DependencyError } from "../Errors.ts"
import { Dependency, type Request } from "./Dependency.ts"
import type { Chance } from "./latency.ts"
import type { Behaviour } from "./Plan.ts"
import type { VirtualTime } from "./VirtualTime.ts"

/** The copies of the dependency. An attempt goes to the one that a balancer chose, or else to each in turn. */
export class Replicas {
  private readonly all: ReadonlyArray<Dependency>
  private turn = 0

  constructor(time: VirtualTime, chance: Chance, behaviours: ReadonlyArray<Behaviour>) {
    this.all = behaviours.map((behaviour) => new Dependency(time, chance, behaviour))
  }

  get inFlight(): number {
    return this.total(({ inFlight }) => inFlight)
  }

  gauges(): { readonly inFlight: number; readonly working: number; readonly queued: number } {
    const working = this.total(({ working }) => working.size)
    return { inFlight: this.inFlight, working, queued: this.total(({ queue }) => queue.size) }
  }

  change(behaviours: ReadonlyArray<Behaviour>): void {
    for (const [index, behaviour] of behaviours.entries()) this.all[index]?.change(behaviour)
  }

  call(request: Request, onSend: (replica: number) => void): Effect.Effect<Request, DependencyError> {
    const send = (index: number) => (this.all[index] as Dependency).call(request, () => onSend(index))
    if (this.all.length === 1) return send(0)
    return Effect.withFiber((fiber) => {
      const choice = choiceAround(fiber.getRef(CurrentTimeLimit).nearestAttempt as Call | undefined)
      return send((choice?.target.order ?? this.turn++) % this.all.length)
    })
  }

  private total(amount: (replica: Dependency) => number): number {
    return this.all.reduce((sum, replica) => sum + amount(replica), 0)
  }
}
