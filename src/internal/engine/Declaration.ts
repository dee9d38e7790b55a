import * as Result from "effect/Result"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { isRetryBudget, type RetryBudget } from "../../../schedules/RetryBudget.ts"
import { InvalidPolicy } from "../../Errors.ts"
import { readBoolean } from "../options/fields.ts"
import { isSection, merge, type Written } from "../options/merge.ts"
import { type Problem, problem } from "../options/problems.ts"
import { resolve, type Settings } from "../options/settings.ts"
import type { Engine } from "./Engine.ts"
import { EngineKey } from "./handle.ts"

/** `"Configured"` is a policy whose patterns come from configuration. The rest are named for their modules. */
export type Kind = "Policy" | "Configured" | "CircuitBreaker" | "Bulkhead" | "RateLimiter" | "Retry" | "Timeout"

const sharedKinds = { circuitBreaker: "CircuitBreaker", bulkhead: "Bulkhead", rateLimit: "RateLimiter" } as const

/** Sections whose presence decides the error type, or what is safe to repeat. */
export const patternSections: ReadonlyArray<string> = ["retry", "hedge", "throttle", ...Object.keys(sharedKinds)]

/** What the code said of a policy, which bounds what configuration may say. A standalone pattern has one section. */
export class Declaration {
  readonly kind: Kind
  readonly name: string
  /** Without the shared instances. */
  readonly options: Written
  readonly shared: { readonly [Section in keyof typeof sharedKinds]?: Engine } & { readonly budget?: RetryBudget }

  constructor(kind: Kind, name: string, written: Written) {
    const isShared = ([section, value]: [string, unknown]): boolean =>
      section === "budget"
        ? isRetryBudget(value)
        : section in sharedKinds && fieldOf(engineIn(value), "kind") === fieldOf(sharedKinds, section)
    const entries = Object.entries(written)
    this.kind = kind
    this.name = name
    this.options = merge({}, Object.fromEntries(entries.filter((entry) => !isShared(entry))))
    this.shared = Object.fromEntries(
      entries.filter(isShared).map(([section, value]) => [section, engineIn(value) ?? value])
    )
  }

  get timed(): boolean {
    return this.kind === "Policy" || this.kind === "Configured" || this.kind === "Timeout"
  }

  /** The settings with these overrides laid over the code's options, in order. */
  resolve(...layers: ReadonlyArray<Written>): Result.Result<Settings, InvalidPolicy> {
    const overrides = layers.reduce(merge, {})
    const forbidden = Object.entries(overrides).flatMap(([option, value]) => this.forbid(option, value) ?? [])
    const allowed = Object.entries(overrides).filter(([option]) => !forbidden.some((found) => found.option === option))
    const resolved = resolve([this.options, ...layers.map((layer) => only(layer, allowed))].reduce(merge))
    const problems = [...forbidden, ...(Result.isFailure(resolved) ? resolved.failure : [])]
    return Result.isSuccess(resolved) && problems.length === 0
      ? Result.succeed(resolved.success)
      : Result.fail(new InvalidPolicy({ policy: this.name, problems }))
  }

  private forbid(option: string, value: unknown): Problem | undefined {
    const refuse = (allowed: string): Problem => problem(option, value, allowed)
    if (option === "idempotent") return refuse("nothing: only code may say whether a call is safe to repeat")
    if (option in this.shared) return refuse("nothing: it is a shared instance, so tune it under its own name")
    if (this.kind === "Configured") return undefined
    if (patternSections.includes(option) && !isSection(this.options[option]) && readBoolean(value) !== false) {
      return refuse("nothing: the code does not declare this pattern, and adding it would change the call's type")
    }
    const turnsTimeoutOn = option === "timeout" && this.options.timeout === false && readBoolean(value) !== false
    if (turnsTimeoutOn || (option === "deadline" && !this.timed)) {
      return refuse("nothing: the code has no such time limit, and adding it would change the call's error type")
    }
    return undefined
  }
}

const engineIn = (value: unknown): unknown => (isSection(value) ? Reflect.get(value, EngineKey) : undefined)

const only = (layer: Written, allowed: ReadonlyArray<[string, unknown]>): Written =>
  Object.fromEntries(Object.entries(layer).filter(([option]) => allowed.some(([name]) => name === option)))
