// Loads the core several times in one process, and can take out of a copy everything that is there for observability.
import { registerHooks } from "node:module"
import type * as Core from "effect-resilience"

/** Each must match somewhere, so a change to the core cannot quietly turn this into a comparison of equals. */
const hooks: ReadonlyArray<readonly [hook: RegExp, without: string]> = [
  // The slots that Layers decorate.
  [
    /\(slot \? \(call\) => slot\.run\(call, next\) : next\)/g,
    "{ const run = slot?.run; return run && run !== passThrough ? (call) => run(call, next) : next }"
  ],
  [/this\.work\.run\(call, userWork\)/g, "call.work"],
  // The counters.
  [/this(\.\w+)?\.counts(\.\w+|\[\w+\])\+\+/g, "void 0"],
  // The breaker's histogram.
  [/this\.onCounted\?\.\(kind, call\.elapsed\)/g, ""],
  [/ \|\| this\.onCounted !== undefined/g, ""],
  // The event of a refusal.
  [/this\.emit\(\{ _tag: "Refused".*/g, ""]
]

const found = new Set<RegExp>()

const removeHooks = (source: string): string =>
  hooks.reduce((text, [hook, without]) => {
    if (text.search(hook) >= 0) found.add(hook)
    return text.replace(hook, without)
  }, source)

// A module's query names its copy, and is handed down to its relative imports. Effect itself is loaded once.
registerHooks({
  resolve: (specifier, context, next) =>
    next(specifier.startsWith(".") ? specifier + new URL(context.parentURL ?? "file:").search : specifier, context),
  load: (url, context, next) => {
    const loaded = next(url, context)
    return url.endsWith("?without-hooks") ? { ...loaded, source: removeHooks(String(loaded.source)) } : loaded
  }
})

export const loadCopy = (name: string): Promise<typeof Core> =>
  import(`${import.meta.resolve("effect-resilience")}?${name}`)

export const loadWithoutHooks = async (): Promise<typeof Core> => {
  const core = await loadCopy("without-hooks")
  const missed = hooks.filter(([hook]) => !found.has(hook))
  if (missed.length > 0)
    throw new Error(`The core no longer has these hooks: ${missed.map(([hook]) => hook).join(" ")}`)
  return core
}
