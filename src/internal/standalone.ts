import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../Errors.ts"
import type { PolicyEvent } from "../Events.ts"
import { build } from "../engine/build.ts"
import { type Protector as AnyProtector, protectorOf } from "../engine/handle.ts"
import type { CallOptions } from "../extend/contract.ts"
import type { Definition } from "../extend/Definition.ts"
import { Catalog } from "./options/Catalog.ts"
import type { Written } from "./options/merge.ts"

export type Protector<Options, Errors> = AnyProtector<Options, Errors, PolicyEvent>

/**
 * A standalone pattern is a policy with one section, that of the first definition, and no timeout. `beside` names its
 * options that are the policy's. Each module passes in its own patterns, so that importing one bundles no others.
 */
export const makeStandalone = <Running>(
  kind: string,
  definitions: readonly [Definition<unknown, Running>, ...Array<Definition>],
  written: object,
  beside: ReadonlyArray<string> = []
): Effect.Effect<readonly [Protector<CallOptions, never>, Running], InvalidPolicy, Scope.Scope> =>
  Effect.suspend(() => {
    const section = definitions[0].name
    const { name = section, perKey, maxKeys, ...rest }: Written = { ...written }
    const entries = Object.entries(rest)
    const own = Object.fromEntries(entries.filter(([option]) => !beside.includes(option)))
    const outside = Object.fromEntries(entries.filter(([option]) => beside.includes(option)))
    const options = { ...outside, maxKeys, timeout: false, [section]: own }
    return Effect.map(
      build({
        kind,
        name,
        catalog: Catalog.of(definitions),
        definitions: definitions as ReadonlyArray<Definition>,
        section,
        perKey,
        options
      }),
      (engine) => [protectorOf<never, PolicyEvent>(engine), engine.find(definitions[0]) as Running] as const
    )
  })
