import { Effect, Result } from "effect"
import { Command } from "effect/cli"
import { TestConsole } from "effect/testing"
import { vi } from "vitest"
import { environment } from "../../../cli/environment.ts"
import { simulate as command } from "../../../cli/simulate/index.ts"
import { withEnvironment } from "../../layers/config/files.ts"

/** Runs the command in this process, and gives what it printed and the message that it failed with. */
export const simulate = (args: ReadonlyArray<string>, env: Record<string, string> = {}) => {
  const progress = vi.spyOn(process.stderr, "write").mockReturnValue(true)
  return Effect.gen(function* () {
    const result = yield* Effect.result(Command.runWith(command, { version: "0" })(args))
    return {
      out: (yield* TestConsole.logLines).join("\n"),
      err: (yield* TestConsole.errorLines).join("\n"),
      error: Result.isFailure(result) ? result.failure.message : undefined
    }
  }).pipe(
    Effect.ensuring(Effect.sync(() => progress.mockRestore())),
    Effect.provide([environment, TestConsole.layer]),
    withEnvironment(env),
    Effect.runPromise
  )
}
