import { join } from "node:path"
import manifest from "../package.json" with { type: "json" }

export { manifest }

export const root: string = join(import.meta.dirname, "..")

/** Each entry that holds code: what users import, and its source file. */
export const entries: ReadonlyArray<{ readonly specifier: string; readonly source: string }> = Object.entries(
  manifest.exports
).flatMap(([path, target]) =>
  typeof target === "string"
    ? []
    : { specifier: manifest.name + path.slice(1), source: join(root, target["effect-resilience-source"]) }
)
