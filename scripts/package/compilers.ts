import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "../manifest.ts"
import { attempt, npmInstall, step } from "./steps.ts"

/** The path of each version's `tsc`. */
export type Compilers = Readonly<Record<string, string>>

export const installCompilers = (folder: string): Compilers => {
  writeFileSync(join(folder, "package.json"), "{}")
  npmInstall(folder, "typescript@5.9")
  const tsc = "node_modules/typescript/bin/tsc"
  return { "5.9": join(folder, tsc), "7": join(root, tsc) }
}

const compilerOptions = {
  target: "es2023",
  module: "nodenext",
  moduleDetection: "force",
  lib: ["esnext", "dom"],
  types: ["node"],
  strict: true,
  skipLibCheck: false,
  // A library that exports a policy must be able to name its type.
  declaration: true,
  outDir: "out"
}

/** Other packages' declarations are checked along with ours, but their faults are not ours to mend. */
const isOthers = (diagnostic: string): boolean => /^node_modules\/(?!effect-resilience\/)/.test(diagnostic)

/** Compiles the files into `out/` with each compiler, and calls `afterEach` while its output is there. */
export const compile = (
  app: string,
  title: string,
  given: Readonly<Record<string, string>>,
  compilers: Compilers,
  afterEach?: () => void
): void => {
  // A compiler that stops early, at something that it cannot parse, would otherwise seem to have found nothing.
  const files = { ...given, "planted.ts": "export const planted: string = 1" }
  for (const [name, source] of Object.entries(files)) writeFileSync(join(app, name), source)
  writeFileSync(join(app, "tsconfig.json"), JSON.stringify({ compilerOptions, files: Object.keys(files) }))
  for (const [version, tsc] of Object.entries(compilers)) {
    step(`${title}, under TypeScript ${version}`, () => {
      const { output } = attempt(app, process.execPath, tsc, "--pretty", "false")
      const faults = output.split(/\n(?=\S)/).filter((diagnostic) => !isOthers(diagnostic))
      if (faults.length !== 1 || !faults[0]?.startsWith("planted.ts"))
        throw new Error(`The one error should be that of planted.ts:\n${output}`)
      afterEach?.()
    })
  }
}
