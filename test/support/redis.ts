import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createClient } from "redis"
import { afterAll, beforeAll } from "vitest"
import { launch, onFreePort } from "./processes.ts"
import { describeWith, findProgram } from "./programs.ts"

export type RedisServer = Awaited<ReturnType<typeof startRedis>>

/** A real Redis of the caller's own, on a free loopback port. It keeps nothing on disk. */
export const startRedis = async (path = findProgram("redis-server") ?? "redis-server") => {
  const folder = mkdtempSync(join(tmpdir(), "effect-resilience-redis-"))
  const start = (port: number) =>
    launch(path, ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--dir", folder], /Ready to accept/)
  let [port, server] = await onFreePort(start)
  const url = `redis://127.0.0.1:${port}`
  return {
    port,
    url,
    /** Runs one command on a connection of its own. */
    command: async <A = unknown>(...words: Array<string>) => {
      const client = await createClient({ url, socket: { reconnectStrategy: false } }).connect()
      return client.sendCommand<A>(words).finally(() => client.destroy())
    },
    /** Redis goes on accepting connections, and answers nothing until `resume`. */
    pause: () => server.signal("SIGSTOP"),
    resume: () => server.signal("SIGCONT"),
    /** Redis is down until `restart`. */
    kill: () => server.stop(),
    /** An empty Redis on the same port. */
    restart: async () => {
      await server.stop()
      server = await start(port)
    },
    stop: async () => {
      await server.stop()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}

/** A suite with one Redis for all its tests. Call `redis()` inside a test or hook. */
export const describeWithRedis = (title: string, suite: (redis: () => RedisServer) => void) =>
  describeWith("redis-server", title, (path) => {
    let server: RedisServer
    beforeAll(async () => {
      server = await startRedis(path)
    }, 60_000)
    afterAll(() => server?.stop())
    suite(() => server)
  })
