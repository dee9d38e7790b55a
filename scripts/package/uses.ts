// What a user does with an installed copy.
import assert from "node:assert/strict"
import { copyFileSync, existsSync, globSync, readFileSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { pathToFileURL } from "node:url"
import { entries, manifest, root } from "../manifest.ts"
import { type Compilers, compile } from "./compilers.ts"
import { npmInstall, run, step } from "./steps.ts"

const asDeveloped = (name: string): string => {
  const range = Reflect.get(manifest.devDependencies, name)
  return range === undefined ? name : `${name}@${range}`
}

const everyEntry = entries.map(({ specifier }, index) => `export * as entry${index} from "${specifier}"`).join("\n")

const consumer = (file: string): string => join(import.meta.dirname, "consumer", file)

const snippetsIn = (page: string): Array<string> =>
  Array.from(page.matchAll(/^[ \t]*```ts\n([\s\S]*?)^[ \t]*```$/gm), ([, source = ""]) => source)

/** So that the compiler must name the type of everything in it. */
const exportAll = (source: string): string => source.replace(/^(?=const |class )/gm, "export ")

/** The packages that a page tells its reader to install, with `source` for this one. */
const installLineOf = (page: string, source: string): Array<string> => {
  const text = readFileSync(join(root, page), "utf8")
  const packages = /^npm install ([^#\n]+)/m.exec(text)?.[1]?.trim().split(" ") ?? []
  assert(packages.includes(manifest.name), `${page} should install ${manifest.name}`)
  return packages.map((name) => (name === manifest.name ? source : name))
}

const install = (app: string, ...packages: Array<string>): void => {
  writeFileSync(join(app, "package.json"), JSON.stringify({ private: true, type: "module" }))
  npmInstall(app, ...packages)
}

export const installBare = (app: string, source: string): void =>
  step("install, with only effect beside it", () => {
    install(app, source, asDeveloped("effect"))
    assert(!existsSync(join(app, "node_modules/@effect")), "An optional peer was installed")
  })

export const installByReadme = (app: string, source: string): void =>
  step("install by the README's line", () => {
    const packages = installLineOf("README.md", source)
    assert.deepEqual(installLineOf("docs/tutorial.md", source), packages)
    install(app, ...packages)
    // Beside an `effect` of another minor version, it crashes on import.
    run(app, process.execPath, "--input-type=module", "--eval", 'import "@effect/platform-node"')
  })

export const checkEntriesAndCommand = (app: string): void => {
  const command = (...args: Array<string>) => run(app, join(app, "node_modules/.bin/effect-resilience"), ...args)
  copyFileSync(join(root, "examples/lab/policies.yml"), join(app, "policies.yml"))
  step("load every entry", () => run(app, process.execPath, "--input-type=module", "--eval", everyEntry))
  step("effect-resilience check", () => {
    assert(command("--version").includes(manifest.version))
    assert.equal(JSON.parse(command("check", "policies.yml", "--json")).policies.risk.timeout, 800)
  })
  step("effect-resilience simulate --html", () => {
    command("simulate", "policies.yml", "--policy", "risk", "--scenario", "slowdown", "--html", "report.html")
    assert(readFileSync(join(app, "report.html"), "utf8").includes("var uPlot"), "The report has no plotting library")
  })
  step("serve the dashboard", () => {
    copyFileSync(consumer("dashboard.ts"), join(app, "dashboard.ts"))
    run(app, process.execPath, "dashboard.ts")
  })
}

export const checkReadme = (app: string, readme: string, compilers: Compilers): void => {
  const [example = ""] = snippetsIn(readme)
  assert(example.includes("//127.0.0.1:4000/"), "The README's first example should call the port of outage.ts")
  step("install Node's types", () => npmInstall(app, asDeveloped("@types/node")))
  const files = {
    "readme.ts": example,
    "entries.ts": everyEntry,
    "library.ts": readFileSync(consumer("library.ts"), "utf8")
  }
  compile(app, "compile every entry, and run the README's example", files, compilers, () => {
    const output = run(app, process.execPath, "--import", pathToFileURL(consumer("outage.ts")).href, "out/readme.js")
    assert.equal(output.trim(), "{ score: 42 }")
  })
}

export const checkManual = (app: string, compilers: Compilers): void => {
  const pages = globSync("docs/*.md", { cwd: root })
  const files = Object.fromEntries(
    pages.flatMap((page) =>
      snippetsIn(readFileSync(join(root, page), "utf8")).map((source, at) => [
        `${basename(page)}.${at + 1}.ts`,
        exportAll(source)
      ])
    )
  )
  const others = Object.keys(manifest.devDependencies).filter((name) => name.startsWith("@effect/"))
  step("install what the manual uses", () => npmInstall(app, ...[...others, "openai", "vitest"].map(asDeveloped)))
  compile(app, `compile the manual's ${Object.keys(files).length} examples`, files, compilers)
}
