import type * as Extension from "../../src/extend/Extension.ts"
import type { PolicySettings } from "../../src/extend/Options.ts"
import { isSection, type Written } from "../../src/extend/Options.ts"
import { builtInCatalog, type Catalog, isPattern } from "./catalog.ts"

/** A policy that a file is applied to, as its code declared it. */
export interface Target {
  readonly options: Written
  /** The options that it can have. */
  readonly catalog: Pick<Catalog, "sections" | "shape">
  /** Its business errors as they now stand, wherever they were set. */
  readonly expected: () => PolicySettings["expected"] | undefined
  /** The breaker that it shares, which also has a say in how its calls are classified. */
  readonly sharedBreaker?: Target | undefined
  /** Whether settings that are meant for every policy can set this option without changing the error type. */
  readonly hasRoomFor: (option: string) => boolean
  /** Whether the file may add this pattern. */
  readonly canGain: (option: string) => boolean
  /** Whether Resilience4j's instance for this pattern is another object, which merely has the same name. */
  readonly leavesToNamesake: (option: string) => boolean
}

/** What `check` and `simulate` assume, since they see no code. */
export const undeclared = (catalog: Catalog): Target => ({
  options: {},
  catalog,
  expected: () => undefined,
  hasRoomFor: (option) => !isPattern(catalog, option),
  canGain: () => true,
  leavesToNamesake: () => false
})

/** The standalone instance that a policy shares in place of this section. */
export const lenderOf = (policy: Extension.Policy, option: string): Extension.Policy | undefined => {
  const owner = policy.slots.get(option)?.policy as Extension.Policy | undefined
  return owner === policy ? undefined : owner
}

export const targetOf = (policy: Extension.Policy): Target => {
  const { kind, name, options, shared, timed, catalog } = policy.declaration
  const hasRoomFor = (option: string): boolean => {
    // A standalone pattern knows no other. A name that nothing knows is passed on, to be refused.
    if (builtInCatalog.shape.fields?.has(option) && !catalog.shape.fields?.has(option)) return false
    if (Object.hasOwn(shared, option)) return false
    if (option === "timeout") return options.timeout !== false
    if (option === "deadline") return timed
    return !isPattern(catalog, option) || isSection(options[option])
  }
  const breaker = lenderOf(policy, "circuitBreaker")
  return {
    options,
    catalog,
    expected: () => policy.settings.expected,
    sharedBreaker: breaker && targetOf(breaker),
    hasRoomFor,
    canGain: (option) => kind === "Configured" && isPattern(catalog, option) && !Object.hasOwn(shared, option),
    leavesToNamesake: (option) =>
      kind === "Policy" || kind === "Configured" ? lenderOf(policy, option)?.name === name : !hasRoomFor(option)
  }
}
