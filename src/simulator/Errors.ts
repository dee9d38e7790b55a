import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"

/** A scenario that cannot be run, or is too large to. It lists every wrong field. */
export class InvalidScenario extends Schema.TaggedError<InvalidScenario>()("InvalidScenario", {
  scenario: Schema.String,
  problems: Schema.Array(Schema.Struct({ option: Schema.String, value: Schema.String, allowed: Schema.String }))
}) {
  override get message(): string {
    const lines = this.problems.map(({ option, value, allowed }) => `\n  ${option} is ${value}; allowed: ${allowed}`)
    return `${this.scenario}: invalid scenario${lines.join("")}`
  }
}

/** How a simulated attempt fails: what a policy's `classify`, `expected` and `retry.when` are given. */
export interface DependencyError {
  readonly _tag: "DependencyError"
  /** An HTTP status, or `undefined` for a refused or broken connection. */
  readonly status: number | undefined
  /** With no `status`: what Node would say of the connection. */
  readonly code: "ECONNREFUSED" | "ECONNRESET" | undefined
  readonly retryAfter: Duration.Duration | undefined
}
