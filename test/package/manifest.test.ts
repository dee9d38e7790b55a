import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { entries, manifest, root } from "../../scripts/manifest.ts"

const shipped = globSync(`{${manifest.files}}/**/*.ts`, { cwd: root, exclude: ["dist"] })

const packagesIn = (pattern: RegExp) => {
  const specifiers = shipped.flatMap((file) => [...readFileSync(join(root, file), "utf8").matchAll(pattern)])
  const names = specifiers.flatMap(([, specifier = ""]) => /^(?!\.|node:)(@[^/]+\/)?[^/]+/.exec(specifier)?.[0] ?? [])
  return [...new Set(names)].sort()
}

it("requires exactly the packages that it imports, and leaves optional those that it loads on demand", () => {
  const optional = Object.keys(manifest.peerDependenciesMeta).sort()
  const all = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).sort()
  expect(packagesIn(/^(?:import|export|\}).* from "([^"]+)"$/gm)).toEqual(
    all.filter((name) => !optional.includes(name))
  )
  expect(packagesIn(/\bimport\("([^"]+)"\)/g)).toEqual(optional)
})

it("has an entry for every adapter", () => {
  const adapters = globSync("layers/*/index.ts", { cwd: root, exclude: ["layers/charts"] })
  expect(adapters).not.toEqual([])
  const sources = entries.map(({ source }) => source)
  expect(adapters.filter((file) => !sources.includes(join(root, file)))).toEqual([])
})
