// Each copy runs in a process of its own, so that neither slows the other or the load.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

export const scripts = {
  lab: fileURLToPath(new URL("../main.ts", import.meta.url)),
  timeoutOnly: fileURLToPath(new URL("timeoutOnly.ts", import.meta.url))
}

/** Starts a server script on free ports, with data of its own, and waits until it listens. */
export const startCopy = async (script: string, settings: Record<string, string> = {}) => {
  const dataDir = await mkdtemp(join(tmpdir(), "lab-"))
  const child = spawn(process.execPath, ["--conditions=effect-resilience-source", script], {
    env: { ...process.env, PORT: "0", ADMIN_PORT: "0", REDIS_URL: undefined, DATA_DIR: dataDir, ...settings },
    stdio: ["ignore", "pipe", "pipe"]
  })
  const kill = () => child.kill("SIGKILL")
  process.once("exit", kill)
  const exited = once(child, "close").then(async ([code]) => {
    process.off("exit", kill)
    await rm(dataDir, { recursive: true, force: true })
    return code as number | null
  })

  let output = ""
  const url = await new Promise<string>((resolve, reject) => {
    const read = (chunk: Buffer) => {
      output = (output + chunk).slice(-20_000)
      const address = /Listening on (http:\S+)/.exec(output)?.[1]
      if (address) resolve(address)
    }
    child.stdout.on("data", read)
    child.stderr.on("data", read)
    exited.then(() => reject(new Error(`${script} exited before it listened:\n${output}`)), reject)
  })
  return {
    url,
    output: () => output,
    /** Gives the exit code. */
    stop: (signal: NodeJS.Signals = "SIGKILL") => {
      child.kill(signal)
      return exited
    }
  }
}

export type Copy = Awaited<ReturnType<typeof startCopy>>
