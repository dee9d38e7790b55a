// The Promise entry on each runtime that it supports.
import assert from "node:assert/strict"
import { copyFileSync, globSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { attempt, npmInstall, run, step } from "./steps.ts"

/** Of the builds that npm installed for this platform, one that runs here. */
const binary = (folder: string, pattern: string): string => {
  const paths = globSync(`node_modules/${pattern}{,.exe}`, { cwd: folder }).map((path) => join(folder, path))
  return paths.find((path) => attempt(folder, path, "--version").ok) ?? assert.fail(`No ${pattern} runs here`)
}

export const checkRuntimes = (app: string, folder: string): void => {
  step("install Bun and Deno", () => {
    writeFileSync(join(folder, "package.json"), "{}")
    // Their install scripts only copy a binary out of the platform's package.
    npmInstall(folder, "--ignore-scripts", "bun", "deno")
  })
  copyFileSync(join(import.meta.dirname, "consumer/promise.ts"), join(app, "promise.ts"))
  const runtimes = {
    Node: [process.execPath],
    Bun: [binary(folder, "@oven/*/bin/bun"), "--no-install"],
    Deno: [binary(folder, "@deno/*/deno"), "run", "--allow-net=127.0.0.1", "--allow-env", "--allow-read"]
  } as const
  for (const [name, [program, ...flags]] of Object.entries(runtimes)) {
    step(`the Promise entry on ${name}`, () => assert.equal(run(app, program, ...flags, "promise.ts"), "done\n"))
  }
}
