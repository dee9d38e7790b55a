import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { ListNode } from "../collections/LinkedList.ts"

export type Status<A, E> =
  | { readonly _tag: "Queued" }
  | { readonly _tag: "Running" }
  | { readonly _tag: "Succeeded"; readonly value: A }
  | { readonly _tag: "Failed"; readonly cause: Cause.Cause<E> }
  /** By `cancel`, or because a drain ran out of time. */
  | { readonly _tag: "Cancelled" }

/** Only a job that has yet to finish holds its work, and with it the services of whoever submitted it. */
type Phase<A, E> =
  | { readonly _tag: "Queued"; readonly place: ListNode<Job<A, E>>; readonly start: () => Fiber.Fiber<A, E> }
  | { readonly _tag: "Running"; readonly fiber: Fiber.Fiber<A, E> }
  | {
      readonly _tag: "Finished"
      readonly exit: Exit.Exit<A, E>
      readonly at: number
      readonly place: ListNode<Job<A, E>>
    }

export class Job<A, E> {
  // Not the fiber's `Random`: whoever knows the id can read the result, so it must not be guessable.
  readonly id: string = crypto.randomUUID()
  readonly result: Deferred.Deferred<A, E> = Deferred.makeUnsafe()
  phase: Phase<A, E>

  constructor(join: (job: Job<A, E>) => ListNode<Job<A, E>>, start: () => Fiber.Fiber<A, E>) {
    this.phase = { _tag: "Queued", place: join(this), start }
  }

  get status(): Status<A, E> {
    if (this.phase._tag !== "Finished") return { _tag: this.phase._tag }
    const { exit } = this.phase
    if (Exit.isSuccess(exit)) return { _tag: "Succeeded", value: exit.value }
    return Cause.hasInterruptsOnly(exit.cause) ? { _tag: "Cancelled" } : { _tag: "Failed", cause: exit.cause }
  }
}
