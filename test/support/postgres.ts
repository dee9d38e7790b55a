import { execFile, execFileSync } from "node:child_process"
import { chownSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll } from "vitest"
import { launch, onFreePort } from "./processes.ts"
import { describeWith, findProgram } from "./programs.ts"

export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>

const run = promisify(execFile)

// PostgreSQL refuses to run as root, so root runs it as the account that its package made.
const postgresId = (flag: string) => Number(execFileSync("id", [flag, "postgres"], { encoding: "utf8" }))
const account = () => (process.getuid?.() === 0 ? { uid: postgresId("-u"), gid: postgresId("-g") } : undefined)

/** A real PostgreSQL of the caller's own, on a free loopback port, with its data in a temporary folder. */
export const startPostgres = async (path = findProgram("postgres") ?? "postgres") => {
  const program = (name: string) => join(dirname(realpathSync(path)), name)
  const folder = mkdtempSync(join(tmpdir(), "effect-resilience-postgres-"))
  const owner = account()
  if (owner !== undefined) chownSync(folder, owner.uid, owner.gid)
  const options = { ...owner, cwd: folder, env: { ...process.env, LC_ALL: "C" } }
  await run(program("initdb"), ["-D", folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"], options)

  // -F turns fsync off: tests kill clients and stop the server, but never the machine.
  const start = (port: number) =>
    launch(path, ["-D", folder, "-h", "127.0.0.1", "-p", `${port}`, "-k", "", "-F"], /ready to accept conn/, options)
  let [port, server] = await onFreePort(start)
  // SIGINT is PostgreSQL's fast shutdown, which ends open sessions.
  const kill = () => server.stop("SIGINT")
  let databases = 0
  return {
    port,
    /** Makes an empty database, and gives its address. */
    createDatabase: async () => {
      const name = `test_${++databases}`
      await run(program("createdb"), ["-h", "127.0.0.1", "-p", `${port}`, "-U", "test", name])
      return `postgres://test@127.0.0.1:${port}/${name}`
    },
    /** PostgreSQL is down until `restart`. */
    kill,
    /** The same data on the same port. */
    restart: async () => {
      await kill()
      server = await start(port)
    },
    stop: async () => {
      await kill()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}

/** A suite with one PostgreSQL for all its tests. Call `postgres()` inside a test or hook. */
export const describeWithPostgres = (title: string, suite: (postgres: () => PostgresServer) => void) =>
  describeWith("postgres", title, (path) => {
    let server: PostgresServer
    beforeAll(async () => {
      server = await startPostgres(path)
    }, 120_000)
    afterAll(() => server?.stop(), 60_000)
    suite(() => server)
  })
