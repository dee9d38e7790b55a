// The life of a file in a running program: read at start-up, applied to each policy, and read again when it changes.

import { basename } from "node:path"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { redact } from "../../src/extend/Adapter.ts"
import { isPolicy, registry } from "../../src/extend/Extension.ts"
import { readPositiveMillis } from "../../src/extend/Options.ts"
import { quoted, shown, unusable } from "./Findings.ts"
import type { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
import { type Loaded, type LoadOptions, load } from "./load.ts"
import { lenderOf, targetOf } from "./Target.ts"
import { Tuner } from "./Tuner.ts"
import { type Contents, Watcher } from "./Watcher.ts"

type Registry = Effect.Success<typeof registry>

export interface Controls {
  /** Reads the file now, and gives the names of the policies that changed. If it fails, none has. */
  readonly reload: Effect.Effect<ReadonlyArray<string>, InvalidPolicyFile>
  /** Why the file on disk is not in force, if it is not. */
  readonly rejected: Effect.Effect<InvalidPolicyFile | undefined>
}

/** By then a program has built its policies, and a name that none has is likely misspelt. */
const startUpMillis = 10_000

/** One file's overrides would replace the other's, so a program has one of these Layers. */
const followed = new WeakMap<Registry, string>()

const claim = (members: Registry, label: string): Effect.Effect<unknown, InvalidPolicyFile, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.suspend(() =>
      followed.has(members)
        ? Effect.fail(
            unusable(
              label,
              `the program follows ${followed.get(members)} already; give one PolicyFile.layer every path`
            )
          )
        : Effect.succeed(followed.set(members, label))
    ),
    () => Effect.sync(() => followed.delete(members))
  )

/** A call that has run without the file's settings cannot be put right. */
const refuseIfLate = (members: Registry, file: Loaded): Effect.Effect<void, InvalidPolicyFile> => {
  const missed = members.members
    .filter(isPolicy)
    .filter(({ called }) => called)
    .flatMap((policy) => [policy, ...[...policy.slots.keys()].flatMap((option) => lenderOf(policy, option) ?? [])])
    .filter((policy) => Object.keys(file.overridesFor(policy.name, targetOf(policy))).length > 0)
  if (missed.length === 0) return Effect.void
  const names = shown([...new Set(missed.map(({ name }) => name))].join(", "))
  const remedy = "give PolicyFile.layer to the policies' Layers with Layer.provide"
  return Effect.fail(unusable(file.label, `came too late for a call already made through ${names}; ${remedy}`))
}

const logWarnings = (warnings: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.forEach(warnings, (warning) => Effect.logWarning(warning), { discard: true })

export const follow: (
  paths: ReadonlyArray<string>,
  options: LoadOptions,
  watch: unknown
) => Effect.Effect<Controls, InvalidPolicyFile | InvalidPolicy, Scope.Scope> = Effect.fnUntraced(
  function* (paths, options, watch) {
    const label = paths.join(", ")
    const interval = readPositiveMillis(watch)
    if (watch !== false && interval === undefined) {
      return yield* unusable(label, `watch is ${quoted(watch)}; allowed: a duration above 0, or false`)
    }
    const members = yield* registry
    yield* claim(members, label)

    const watcher = new Watcher()
    const first = yield* load(paths, options, watcher.disk(), true)
    let { warnings } = first
    let rejected: InvalidPolicyFile | undefined
    yield* logWarnings(warnings)
    yield* refuseIfLate(members, first)
    const tuner = new Tuner(first)
    yield* members.extend((member) => (isPolicy(member) ? tuner.adopt(member) : Effect.void))

    const updates = { applied: 0, rejected: 0 }
    const read = () => ({ ...updates, valid: rejected === undefined })
    const observed = { kind: "Configuration", name: paths.map((path) => basename(path)).join(", "), read }
    yield* members.join(observed)

    const warnOfUnclaimed = Effect.suspend(() => {
      const names = shown(tuner.unclaimed.join(", "))
      return names === ""
        ? Effect.void
        : Effect.logWarning(`${label}: no running policy is called ${names}; check the spelling`)
    })

    // Whoever asks for a reload, placeholders are filled from the Layer's own ConfigProvider.
    const provider = yield* ConfigProvider.ConfigProvider
    const oneAtATime = Semaphore.makeUnsafe(1)
    const reload = Effect.fnUntraced(
      function* (settled?: Contents) {
        const file = yield* load(paths, options, watcher.disk(settled), true)
        const changed = yield* tuner.update(file)
        rejected = undefined
        updates.applied++
        yield* logWarnings(file.warnings.filter((warning) => !warnings.includes(warning)))
        warnings = file.warnings
        yield* Effect.logInfo(
          `${label}: reloaded; ${changed.length > 0 ? `new settings for ${changed.join(", ")}` : "no policy changed"}`
        )
        yield* warnOfUnclaimed
        return changed
      },
      Effect.tapError((error) => {
        rejected = error
        updates.rejected++
        return Effect.logError(`${label}: not reloaded, so the settings stay as they were\n${redact(error.message)}`)
      }),
      Effect.provideService(ConfigProvider.ConfigProvider, provider),
      (effect) => oneAtATime.withPermit(effect)
    )

    yield* Effect.forkScoped(Effect.delay(warnOfUnclaimed, startUpMillis))
    if (interval !== undefined) {
      yield* watcher
        .nextChange(interval)
        .pipe(
          Effect.flatMap(reload),
          Effect.catchDefect(Effect.logError),
          Effect.ignore,
          Effect.forever,
          Effect.forkScoped
        )
    }
    return { reload: reload(), rejected: Effect.sync(() => rejected) }
  }
)
