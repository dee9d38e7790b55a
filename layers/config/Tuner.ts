// Keeps running policies in step with a file: every policy takes an update, or none does.

import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { InvalidPolicy } from "../../src/Errors.ts"
import type { Policy } from "../../src/extend/Extension.ts"
import { describeProblem } from "./Findings.ts"
import { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
import type { Loaded } from "./load.ts"
import { targetOf } from "./Target.ts"

export class Tuner {
  private file: Loaded
  /** Each policy's overrides, as JSON, by which to tell whether an update concerns it. */
  private readonly applied = new Map<Policy, string>()
  /** A policy that starts during an update must not end up with the file from before it. */
  private readonly lock = Semaphore.makeUnsafe(1)

  constructor(file: Loaded) {
    this.file = file
  }

  /** The names in the file that no running policy has. */
  get unclaimed(): ReadonlyArray<string> {
    const running = new Set([...this.applied.keys()].map(({ name }) => name))
    return this.file.names.filter((name) => !running.has(name))
  }

  /** Tunes a policy now, and at each update for the life of the scope. */
  adopt(policy: Policy): Effect.Effect<void, InvalidPolicy, Scope.Scope> {
    const tune = Effect.suspend(() => {
      const { prepared, fingerprint } = plan(this.file, policy)
      if (Result.isFailure(prepared)) return Effect.fail(withOrigins(this.file, prepared.failure))
      this.applied.set(policy, fingerprint)
      return prepared.success
    })
    return Effect.acquireRelease(this.lock.withPermit(tune), () => Effect.sync(() => this.applied.delete(policy)))
  }

  /** Gives the names of the policies that changed. */
  update(file: Loaded): Effect.Effect<ReadonlyArray<string>, InvalidPolicyFile> {
    const update = Effect.gen({ self: this }, function* () {
      const changes = [...this.applied.keys()]
        .map((policy) => ({ policy, ...plan(file, policy) }))
        .filter(({ policy, fingerprint }) => fingerprint !== this.applied.get(policy))
      const errors = changes.flatMap(({ prepared }) =>
        Result.isFailure(prepared) ? errorsOf(file, prepared.failure) : []
      )
      if (errors.length > 0)
        return yield* new InvalidPolicyFile({ errors: [...new Set(errors)], warnings: file.warnings })

      this.file = file
      for (const { policy, prepared, fingerprint } of changes) {
        if (!this.applied.has(policy)) continue
        this.applied.set(policy, fingerprint)
        yield* Result.getOrThrow(prepared)
        policy.emit({ _tag: "Reloaded", policy: policy.name, key: undefined })
      }
      return [...new Set(changes.map(({ policy }) => policy.name))]
    })
    return this.lock.withPermit(Effect.uninterruptible(update))
  }
}

const plan = (file: Loaded, policy: Policy) => {
  const overrides = file.overridesFor(policy.name, targetOf(policy))
  return { prepared: policy.prepare(overrides), fingerprint: JSON.stringify(overrides) }
}

const whereIs = (file: Loaded, policy: string, option: string): string =>
  file.originOf(policy, option) ?? `${file.label}: ${policy}.${option}`

const errorsOf = (file: Loaded, { policy, problems }: InvalidPolicy): ReadonlyArray<string> =>
  problems.map((problem) => `${whereIs(file, policy, problem.option)}: ${describeProblem(problem)}`)

const withOrigins = (file: Loaded, { policy, problems }: InvalidPolicy): InvalidPolicy =>
  new InvalidPolicy({
    policy,
    problems: problems.map((problem) => ({
      ...problem,
      allowed: `${problem.allowed} (${whereIs(file, policy, problem.option)})`
    }))
  })
