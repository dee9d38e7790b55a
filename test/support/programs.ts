import { existsSync, readdirSync } from "node:fs"
import { delimiter, join } from "node:path"
import { describe, it } from "vitest"

// Debian keeps PostgreSQL's server programs off the PATH, in a folder per version.
const postgres = "/usr/lib/postgresql"
const folders = [
  ...(process.env.PATH ?? "").split(delimiter),
  ...(existsSync(postgres) ? readdirSync(postgres).map((version) => join(postgres, version, "bin")) : [])
]

export const findProgram = (program: string) => folders.map((folder) => join(folder, program)).find(existsSync)

/** A suite that needs an outside program. Without the program it is skipped with a message, or fails in CI. */
export const describeWith = (program: string, title: string, suite: (path: string) => void) =>
  describe(title, () => {
    const path = findProgram(program)
    if (path !== undefined) return suite(path)
    const message = `${program} is not installed. Put it on the PATH to run "${title}".`
    if (process.env.CI !== "true") console.warn(`Skipped: ${message}`)
    it(`needs ${program}`, (context) => {
      if (process.env.CI === "true") throw new Error(message)
      context.skip(message)
    })
  })
