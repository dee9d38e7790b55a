// Bundles small programs for the browser, as a user's build would. Shared by bench/size.ts and test/package/.
import { join, relative } from "node:path"
import { build } from "rolldown"
import { root } from "./manifest.ts"

export interface Bundle {
  readonly code: string
  /** The files that left any code in it, relative to the project. */
  readonly modules: ReadonlyArray<string>
}

/** Any warning is an error, such as that of an import which a browser cannot resolve. */
export const bundle = async (source: string): Promise<Bundle> => {
  // The file does not exist. Its place in the project lets the package's own name resolve.
  const entry = join(root, "program.js")
  const { output } = await build({
    input: entry,
    platform: "browser",
    resolve: { conditionNames: ["effect-resilience-source", "browser", "import", "default"] },
    plugins: [
      {
        name: "program",
        resolveId: { filter: { id: /program\.js$/ }, handler: () => entry },
        load: { filter: { id: /program\.js$/ }, handler: () => source }
      }
    ],
    onLog: (level, log, report) => report(level === "warn" ? "error" : level, log),
    write: false,
    output: { format: "esm", minify: true }
  })
  const [{ code, modules }] = output
  const kept = Object.entries(modules).filter(([, module]) => module.renderedLength > 0)
  return { code, modules: kept.map(([id]) => relative(root, id)) }
}

/** The patterns that left any code in a bundle. */
export const patternsIn = (modules: ReadonlyArray<string>): Array<string> =>
  [...new Set(modules.flatMap((module) => /^src\/patterns\/(\w+)\//.exec(module)?.[1] ?? []))].sort()

const use = (name: string, call: string, entry = "effect-resilience"): string =>
  `import { ${name} } from "${entry}"\nconsole.log(${name}.${call})`

const plain = (more: string): string => `import { Effect } from "effect"
Effect.runPromise(Effect.scoped(Effect.gen(function* () { yield* Effect.sleep(1); yield* Effect.log("Hello") })))
${more}`

export const programs = {
  plain,
  withSchema: (more: string): string =>
    plain(`import { Schema } from "effect"
class Failed extends Schema.TaggedError()("Failed", { id: Schema.String, count: Schema.Number }) {}
console.log(Schema.decodeUnknownEffect(Failed))
${more}`),
  uses: {
    Backoff: use("Backoff", "exponential", "effect-resilience/schedules"),
    Deadline: use("Deadline", "within"),
    Fallback: use("Fallback", "protect"),
    Timeout: use("Timeout", "make"),
    Retry: use("Retry", "make"),
    CircuitBreaker: use("CircuitBreaker", "make"),
    Bulkhead: use("Bulkhead", "make"),
    RateLimiter: use("RateLimiter", "make"),
    Policy: use("Policy", "Service")
  }
} as const
