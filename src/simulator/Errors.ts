import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { listProblems, problemList } from "../internal/options/problemList.ts"

/** A scenario that cannot be run, or is too large to. It lists every wrong field. */
export class InvalidScenario extends Schema.TaggedError<InvalidScenario>()("InvalidScenario", {
  scenario: Schema.String,
  problems: problemList
}) {
  override get message(): string {
    return `${this.scenario}: invalid scenario${listProblems(this.problems)}`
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
