import { fieldOf } from "../../schedules/internal/failures.ts"
import { type Kind, patternSections } from "../../src/engine/Declaration.ts"
import type { Engine } from "../../src/engine/Engine.ts"
import { isSection, type Written } from "../../src/internal/options/merge.ts"
import type { Settings } from "../../src/internal/options/settings.ts"

/** A policy that a file is applied to, as its code declared it. */
export interface Target {
  readonly options: Written
  /** Its business errors as they now stand, wherever they were set. */
  readonly expected: () => Settings["expected"] | undefined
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
export const undeclared: Target = {
  options: {},
  expected: () => undefined,
  hasRoomFor: (option) => !patternSections.includes(option),
  canGain: () => true,
  leavesToNamesake: () => false
}

const isPolicy = (kind: Kind): boolean => kind === "Policy" || kind === "Configured"

export const targetOf = (engine: Engine): Target => {
  const { kind, name, options, shared, timed } = engine.declaration
  const hasRoomFor = (option: string): boolean => {
    if (option in shared) return false
    if (option === "timeout") return options.timeout !== false
    if (option === "deadline") return timed
    return !patternSections.includes(option) || isSection(options[option])
  }
  return {
    options,
    expected: () => engine.settings.expected,
    sharedBreaker: shared.circuitBreaker && targetOf(shared.circuitBreaker),
    hasRoomFor,
    canGain: (option) => kind === "Configured" && patternSections.includes(option) && !(option in shared),
    leavesToNamesake: (option) =>
      isPolicy(kind) ? fieldOf(fieldOf(shared, option), "name") === name : !hasRoomFor(option)
  }
}
