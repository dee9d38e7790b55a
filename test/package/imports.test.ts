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

  it("point one way: cli, layers, src, schedules", () => {
    const levelOf = (path: string) => levels.findIndex((level) => path.startsWith(level))
    const own = edges.filter(({ own, to }) => own && to.endsWith(".ts"))
    expect(own.length).toBeGreaterThan(100)
    expect(own.filter(({ file, to }) => levelOf(to) < 0 || levelOf(to) > levelOf(file))).toEqual([])
  })

  it("use neither Effect's barrel nor its internals", () => {
    expect(edges.filter(({ to }) => to === "effect" || /^effect\/.*internal/.test(to))).toEqual([])
  })
})
