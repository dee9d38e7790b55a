import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../Errors.ts"
import type { Expired, FellBack } from "./events.ts"
import { Hub } from "./Hub.ts"

/** Something that Layers can extend or observe: an `Engine`, a work queue, an outbox. */
export interface Member {
  readonly kind: string
  readonly name: string
}

/** Runs once for each member. Its scope closes when the member or the extension goes, whichever is first. */
type Extension = (member: Member) => Effect.Effect<void, InvalidPolicy, Scope.Scope>

/** Where the policies of one program meet the Layers that extend them, whichever is built first. */
export class Registry {
  /** The events of patterns that have no state, and so are not members: `Deadline.within`, `Fallback.protect`. */
  readonly eventsWithoutPolicy: Hub<Expired | FellBack> = new Hub()
  private readonly scopes = new Map<Member, Scope.Scope>()
  private readonly extensions = new Map<Extension, Scope.Scope>()

  get members(): ReadonlyArray<Member> {
    return [...this.scopes.keys()]
  }

  /** For the life of the scope. Fails if an extension finds the member's settings wrong. */
  join(member: Member): Effect.Effect<void, InvalidPolicy, Scope.Scope> {
    return Effect.flatMap(enrol(this.scopes, member, this.extensions), ([scope, extensions]) =>
      Effect.forEach(extensions, ([extension, other]) => attach(extension, member, scope, other), { discard: true })
    )
  }

  /** Applies to every member, present and future, for the life of the scope. */
  extend(extension: Extension): Effect.Effect<void, InvalidPolicy, Scope.Scope> {
    return Effect.flatMap(enrol(this.extensions, extension, this.scopes), ([scope, members]) =>
      Effect.forEach(members, ([member, other]) => attach(extension, member, scope, other), { discard: true })
    )
  }
}

/** Adds one party and lists the others in a single step, so that each pair meets exactly once. */
const enrol = <A, B>(
  own: Map<A, Scope.Scope>,
  party: A,
  others: ReadonlyMap<B, Scope.Scope>
): Effect.Effect<readonly [Scope.Scope, ReadonlyArray<[B, Scope.Scope]>], never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.map(Effect.scope, (scope) => {
      own.set(party, scope)
      return [scope, [...others]] as const
    }),
    () => Effect.sync(() => own.delete(party))
  )

const attach = /* @__PURE__ */ Effect.fnUntraced(function* (
  extension: Extension,
  member: Member,
  one: Scope.Scope,
  other: Scope.Scope
) {
  const scope = Scope.forkUnsafe(one)
  const twin = Scope.forkUnsafe(other)
  yield* Scope.addFinalizer(twin, Scope.close(scope, Exit.void))
  yield* Scope.addFinalizer(scope, Scope.close(twin, Exit.void))
  yield* Scope.provide(extension(member), scope)
})

/** Set for programs that were given a policy's Layer, or one that extends policies. */
export const CurrentRegistry: Context.Reference<Registry | undefined> = Context.Reference<Registry | undefined>(
  "effect-resilience/Registry",
  { defaultValue: () => undefined }
)

/** Reports an event of a pattern that has no instance to report through. */
export const emitWithoutPolicy = (event: Expired | FellBack, fiber: Fiber.Fiber<unknown, unknown>): void =>
  fiber.getRef(CurrentRegistry)?.eventsWithoutPolicy.emit(event, { fiber, context: fiber.context })

// Marked as pure, so that a bundle with only `Deadline` or `Fallback` leaves out the registry and its Layers.
const memoised: Layer.Layer<never> = /* @__PURE__ */ Layer.sync(CurrentRegistry, () => new Registry())

/**
 * The program's registry. Siblings in `Layer.mergeAll` cannot see each other's services, but they do share the memo
 * map, so asking it for the same Layer gives them the same registry however they are wired.
 */
export const registry: Effect.Effect<Registry, never, Scope.Scope> = /* @__PURE__ */ Effect.gen(function* () {
  const provided = yield* CurrentRegistry
  if (provided) return provided
  const memoMap = Context.getOrUndefined(yield* Effect.context<never>(), Layer.CurrentMemoMap)
  const built = yield* Layer.buildWithMemoMap(memoised, memoMap ?? Layer.makeMemoMapUnsafe(), yield* Effect.scope)
  return Context.get(built, CurrentRegistry) as Registry
})

/** Merge it into a Layer that uses `registry`, so that the program above it finds the registry too. */
export const registryLayer: Layer.Layer<never> = /* @__PURE__ */ Layer.effect(CurrentRegistry, registry)
