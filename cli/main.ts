#!/usr/bin/env node
import { createRequire } from "node:module"
import * as Console from "effect/Console"
import * as CliError from "effect/cli/CliError"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { check } from "./check/index.ts"
import { environment } from "./environment.ts"
import { simulate } from "./simulate/index.ts"

const { version }: { version: string } = createRequire(import.meta.url)("effect-resilience/package.json")

const program = Command.make("effect-resilience").pipe(
  Command.withDescription("Check and rehearse the policies in a file"),
  Command.withSubcommands([check, simulate])
)

await Command.runWith(program, { version })(process.argv.slice(2)).pipe(
  Effect.catch((error) => {
    const helpOnly = CliError.isCliError(error) && error._tag === "ShowHelp" && error.errors.length === 0
    if (!helpOnly) process.exitCode = 1
    // Mistakes in the arguments have been printed already, with the usage.
    return CliError.isCliError(error) ? Effect.void : Console.error(error.message)
  }),
  Effect.provide(environment),
  Effect.runPromise
)
