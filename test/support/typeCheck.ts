import { execFile } from "node:child_process"
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"

export const root = join(import.meta.dirname, "../..")

export interface Diagnostic {
  readonly file: string
  readonly line: number
  readonly message: string
}

const tsc = (folder: string) =>
  new Promise<{ failed: boolean; output: string }>((resolve) => {
    const command = [join(root, "node_modules/typescript/bin/tsc"), "--pretty", "false"]
    execFile(process.execPath, command, { cwd: folder }, (error, stdout, stderr) =>
      resolve({ failed: error !== null, output: stdout + stderr })
    )
  })

/** Checks these modules, by file name, in one run of tsc with the project's settings. */
export const typeCheck = async (modules: ReadonlyMap<string, string>): Promise<Array<Diagnostic>> => {
  // Inside the package, so that its own name resolves, and in a folder that git ignores.
  await mkdir(join(root, ".data"), { recursive: true })
  const folder = await mkdtemp(join(root, ".data/types-"))
  try {
    const config = {
      extends: join(root, "tsconfig.json"),
      compilerOptions: { moduleDetection: "force" },
      include: [...modules.keys()]
    }
    await writeFile(join(folder, "tsconfig.json"), JSON.stringify(config))
    await Promise.all([...modules].map(([name, source]) => writeFile(join(folder, name), source)))
    const { failed, output } = await tsc(folder)
    const diagnostics = [...output.matchAll(/^(.+)\((\d+),\d+\): error (.*(?:\n .*)*)/gm)].map(
      ([, file = "", line, message = ""]) => ({ file, line: Number(line), message })
    )
    if (failed && diagnostics.length === 0) throw new Error(`tsc failed:\n${output}`)
    return diagnostics
  } finally {
    await rm(folder, { recursive: true })
  }
}
