import { type SpawnOptions, spawn } from "node:child_process"
import { randomInt } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:net"

/**
 * A loopback port that was free a moment ago. It is below those that the kernel hands out, so no other test's socket
 * takes it while its server is starting, or is down on purpose.
 */
export const freePort = async (tries = 10): Promise<number> => {
  const port = randomInt(20_000, 32_768)
  const server = createServer()
  try {
    await once(server.listen(port, "127.0.0.1"), "listening")
  } catch (error) {
    if (tries === 1) throw error
    return freePort(tries - 1)
  }
  await once(server.close(), "close")
  return port
}

/** Starts a program and waits until its output matches `ready`. If it exits first, the error has its output. */
export const launch = async (path: string, args: ReadonlyArray<string>, ready: RegExp, options: SpawnOptions = {}) => {
  const child = spawn(path, args, { ...options, stdio: ["ignore", "pipe", "pipe"] })
  const exited = once(child, "close")
  // A run that ends early must leave no server behind.
  const killOnExit = () => child.kill("SIGKILL")
  process.once("exit", killOnExit)
  child.once("close", () => process.off("exit", killOnExit))

  let output = ""
  const match = await new Promise<RegExpExecArray>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        output = (output + chunk).slice(-20_000)
        const found = ready.exec(output)
        if (found !== null) resolve(found)
      })
    }
    exited.then(() => reject(new Error(`${path} exited before it was ready:\n${output}`)), reject)
  })
  return {
    match,
    output: () => output,
    signal: (signal: NodeJS.Signals) => void child.kill(signal),
    stop: async (signal: NodeJS.Signals = "SIGKILL") => {
      child.kill(signal)
      await exited
    }
  }
}

/** Another process can take a free port before the server binds it, so that failure gets a few more tries. */
export const onFreePort = async <A>(start: (port: number) => Promise<A>, tries = 3): Promise<[number, A]> => {
  const port = await freePort()
  try {
    return [port, await start(port)]
  } catch (error) {
    if (tries === 1 || !/already in use/i.test(String(error))) throw error
    return onFreePort(start, tries - 1)
  }
}
