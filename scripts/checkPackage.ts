// `npm run check:package`: uses the package as a stranger would, from a tarball and from a git URL.
// It needs the npm registry. The git URL installs the last commit, and the tarball the working tree.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { root } from "./manifest.ts"
import { installCompilers } from "./package/compilers.ts"
import { checkRuntimes } from "./package/runtimes.ts"
import { run, step } from "./package/steps.ts"
import { checkEntriesAndCommand, checkManual, checkReadme, installBare, installByReadme } from "./package/uses.ts"

const scratch = mkdtempSync(join(tmpdir(), "effect-resilience-"))
const folder = (name: string): string => mkdirSync(join(scratch, name), { recursive: true }) as string

try {
  const tarball = step("pack", () => {
    const output = run(root, "npm", "pack", "--silent", "--pack-destination", scratch)
    return join(scratch, output.trim().split("\n").at(-1) ?? "")
  })
  step("publint", () => run(root, "publint", "run", tarball, "--strict"))
  step("attw", () => run(root, "attw", tarball, "--profile", "esm-only"))
  const compilers = step("install TypeScript 5.9", () => installCompilers(folder("compilers")))
  const readme = readFileSync(join(root, "README.md"), "utf8")

  console.log(`\nFrom ${tarball}`)
  const bare = folder("bare")
  installBare(bare, tarball)
  checkEntriesAndCommand(bare)
  checkRuntimes(bare, folder("runtimes"))
  const packed = folder("packed")
  installByReadme(packed, tarball)
  checkReadme(packed, readme, compilers)
  checkManual(packed, compilers)

  const gitUrl = `git+${pathToFileURL(root)}`
  console.log(`\nFrom ${gitUrl}`)
  const cloned = folder("cloned")
  installByReadme(cloned, gitUrl)
  checkEntriesAndCommand(cloned)
  checkReadme(cloned, readme, compilers)
  rmSync(scratch, { recursive: true })
} catch (error) {
  console.error(`\n${error instanceof Error ? error.message : error}\n\nThe folders are kept in ${scratch}`)
  process.exitCode = 1
}
