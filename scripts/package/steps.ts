import { spawnSync } from "node:child_process"

export const attempt = (cwd: string, program: string, ...args: Array<string>): { ok: boolean; output: string } => {
  const { status, stdout, stderr, error } = spawnSync(program, args, { cwd, encoding: "utf8", timeout: 600_000 })
  return { ok: status === 0, output: status === 0 ? stdout : `${stdout ?? ""}${stderr ?? ""}${error?.message ?? ""}` }
}

/** What the program printed. If it fails, so does this, with its output. */
export const run = (cwd: string, program: string, ...args: Array<string>): string => {
  const { ok, output } = attempt(cwd, program, ...args)
  if (!ok) throw new Error(`${[program, ...args].join(" ")} failed in ${cwd}:\n${output}`)
  return output
}

export const npmInstall = (cwd: string, ...packages: Array<string>): string =>
  run(cwd, "npm", "install", "--no-audit", "--no-fund", "--prefer-offline", ...packages)

export const step = <A>(title: string, work: () => A): A => {
  process.stdout.write(`${title} … `)
  const result = work()
  console.log("ok")
  return result
}
