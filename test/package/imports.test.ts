import { globSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path/posix"
import { describe, expect, it } from "vitest"
import { root } from "../support/typeCheck.ts"

const read = (file: string) => readFileSync(join(root, file), "utf8")

/** What a file imports: paths from the project's root for its own modules, and specifiers for the rest. */
const importsOf = (file: string) =>
  [...read(file).matchAll(/(?:^(?:import|export)\b[^"=;]*?\bfrom |^import |\bimport\()"([^"]+)"/gm)].map(
    ([, specifier = ""]) => ({
      own: specifier.startsWith("."),
      to: specifier.startsWith(".") ? join(dirname(file), specifier) : specifier
    })
  )

const packagesBehind = (entry: string) => {
  const files = new Set([entry])
  const packages = new Set<string>()
  for (const file of files) for (const { own, to } of importsOf(file)) (own ? files : packages).add(to)
  return [...packages]
}

/** Effect marks an unstable module in the comment that opens it. */
const isStable = (specifier: string) =>
  /^effect\/[A-Z]\w+$/.test(specifier) &&
  !/@stability unstable|@unstable/.test(read(`node_modules/effect/src/${specifier.slice(7)}.ts`).split("*/")[0] ?? "")

describe("imports", () => {
  it.each(["src/index.ts", "schedules/index.ts"])(
    "%s reaches only stable effect modules, and none of Node's",
    (entry) => {
      const packages = packagesBehind(entry)
      expect(packages).toContain("effect/Schedule")
      expect(packages.filter((specifier) => !isStable(specifier))).toEqual([])
    }
  )

  const levels = ["schedules", "src", "layers", "cli"]
  const edges = globSync(`{${levels}}/**/*.ts`, { cwd: root }).flatMap((file) =>
    importsOf(file.replaceAll("\\", "/")).map((edge) => ({ file, ...edge }))
  )

  const own = edges.filter(({ own, to }) => own && to.endsWith(".ts"))

  it("point one way: cli, layers, src, schedules", () => {
    const levelOf = (path: string) => levels.findIndex((level) => path.startsWith(level))
    expect(own.length).toBeGreaterThan(100)
    expect(own.filter(({ file, to }) => levelOf(to) < 0 || levelOf(to) > levelOf(file))).toEqual([])
  })

  it("form no cycle, even of types", () => {
    const targets = Map.groupBy(own, ({ file }) => file)
    const cleared = new Set<string>()
    const cycles: Array<string> = []
    const visit = (path: Array<string>, file: string): void => {
      if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(" → "))
      if (path.includes(file) || cleared.has(file)) return
      for (const { to } of targets.get(file) ?? []) visit([...path, file], to)
      cleared.add(file)
    }
    for (const file of targets.keys()) visit([], file)
    expect(cycles).toEqual([])
  })

  const between = (from: RegExp, to: RegExp) =>
    own.filter((edge) => from.test(edge.file) && to.test(edge.to)).map((edge) => `${edge.file} → ${edge.to}`)
  const internals = /^(src\/(internal|engine|patterns|simulator\/internal)|schedules\/internal)\//

  it("keep the engine from every pattern", () => {
    expect(between(/^src\/(engine|extend)\//, /^src\/patterns\//)).toEqual([])
  })

  it("keep the adapters on the public contract", () => {
    expect(between(/^layers\/(http\/client|rpc|sql|ai)\//, internals)).toEqual([])
    const streams = between(/^src\/(ResilientStream|internal\/stream)/, internals)
    expect(streams.filter((edge) => !edge.includes("→ src/internal/stream/"))).toEqual([])
  })

  it("of the core's internals number 40 at most in layers and cli", () => {
    const found = between(/^(layers|cli)\//, internals)
    expect(found.length, found.join("\n")).toBeLessThanOrEqual(40)
  })

  it("use neither Effect's barrel nor its internals", () => {
    expect(edges.filter(({ to }) => to === "effect" || /^effect\/.*internal/.test(to))).toEqual([])
  })
})
