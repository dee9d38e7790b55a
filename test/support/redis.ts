import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { createClient } from "redis"
import { afterAll, beforeAll } from "vitest"
import { freePort, launch, onFreePort } from "./processes.ts"
import { describeWith, findProgram } from "./programs.ts"

const quickReplication = ["--repl-diskless-sync-delay", "0"]

export type RedisServer = Awaited<ReturnType<typeof startRedis>>

/** A real Redis of the caller's own, on a free loopback port. It keeps nothing on disk. */
export const startRedis = async (
  path = findProgram("redis-server") ?? "redis-server",
  settings: Array<string> = []
) => {
  const folder = mkdtempSync(join(tmpdir(), "effect-resilience-redis-"))
  const start = (port: number) =>
    launch(
      path,
      ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--dir", folder, ...quickReplication, ...settings],
      /Ready to accept/
    )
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

const waitFor = async (server: RedisServer, words: Array<string>, pattern: RegExp) => {
  for (let tries = 0; !pattern.test(String(await server.command(...words))); tries++) {
    if (tries === 1_000) throw new Error(`${words.join(" ")} never matched ${pattern}`)
    await sleep(25)
  }
}

const stopAll = (servers: Array<RedisServer>) => Promise.all(servers.map((server) => server.stop()))

/** A primary and its replica. */
export const startFailoverPair = async () => {
  const [first, second] = await Promise.all([startRedis(), startRedis()])
  await second.command("REPLICAOF", "127.0.0.1", `${first.port}`)
  await waitFor(first, ["INFO", "replication"], /state=online/)
  return {
    first,
    second,
    /** `first` hands over to `second`, and stays up as its read-only replica, with its connections open. */
    failOver: async () => {
      await first.command("FAILOVER")
      await waitFor(first, ["INFO", "replication"], /role:slave.*master_failover_state:no-failover/s)
    },
    stop: () => stopAll([first, second])
  }
}

/** Three primaries with a third of the slots each, and a replica of the first. */
export const startCluster = async () => {
  const startNode = async () => {
    const busPort = `${await freePort()}`
    const settings = ["--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-require-full-coverage", "no"]
    // Nodes exchange news every half of this timeout.
    return { ...(await startRedis(undefined, [...settings, "--cluster-node-timeout", "3000"])), busPort }
  }
  const all = await Promise.all([startNode(), startNode(), startNode(), startNode()])
  const [first, second, third, replica] = all
  const nodes = [first, second, third] as const
  const bounds = [0, 5461, 10923, 16384]
  for (const [index, node] of nodes.entries()) {
    await node.command("CLUSTER", "ADDSLOTSRANGE", `${bounds[index]}`, `${(bounds[index + 1] as number) - 1}`)
    await node.command("CLUSTER", "SET-CONFIG-EPOCH", `${index + 1}`)
  }
  for (const [index, node] of all.entries()) {
    for (const other of all.slice(index + 1)) {
      await node.command("CLUSTER", "MEET", "127.0.0.1", `${other.port}`, other.busPort)
    }
  }
  await Promise.all(all.map((node) => waitFor(node, ["CLUSTER", "INFO"], /state:ok\s+cluster_slots_assigned:16384/)))
  await replica.command("CLUSTER", "REPLICATE", await first.command<string>("CLUSTER", "MYID"))
  await waitFor(first, ["INFO", "replication"], /state=online/)
  return {
    nodes,
    replica,
    /** Resolves when the replica has all that the first node has. */
    replicated: async () => {
      const [, offset] = await first.command<[string, number]>("ROLE")
      for (let tries = 0; tries < 1_000; tries++, await sleep(25)) {
        if (Number((await replica.command<Array<unknown>>("ROLE"))[4]) >= offset) return
      }
    },
    /** The replica takes the first node's slots at once, without the wait for an election. */
    promoteReplica: () => replica.command("CLUSTER", "FAILOVER", "TAKEOVER"),
    stop: () => stopAll(all)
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
