// Kills a service under load again and again, then compares what it promised with what happened.
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Random } from "effect"
import { SqlClient } from "effect/sql"
import { launch } from "../support/processes.ts"
import { databaseAt } from "./database.ts"
import { startDependency } from "./dependency.ts"

const clients = 4

const poisonPerLife = 3

const startService = async (database: string, dependency: string) => {
  const args = ["--conditions=effect-resilience-source", join(import.meta.dirname, "service.ts"), database, dependency]
  const service = await launch(process.execPath, args, /Listening on (http:\/\/[\d.:]+)\s/)
  return { ...service, url: service.match[1] }
}

const post = (url: string, headers: Record<string, string>, signal = AbortSignal.timeout(20_000)) =>
  fetch(url, { method: "POST", headers, signal })
    .then(async (response) => ({ status: response.status, body: await response.text() }))
    .catch(() => undefined)

const until = async (what: string, done: () => boolean | Promise<boolean>) => {
  for (const limit = Date.now() + 120_000; !(await done()); await sleep(10)) {
    if (Date.now() > limit) throw new Error(`Gave up waiting until ${what}`)
  }
}

export const runTrial = async (database: string, kills: number, seed: string) => {
  const query = <A, E>(statement: (sql: SqlClient.SqlClient) => Effect.Effect<A, E>) =>
    Effect.runPromise(Effect.provide(SqlClient.SqlClient.use(statement), databaseAt(database)))
  await query((sql) => sql`CREATE TABLE orders (key TEXT, id TEXT)`)
  const lifetimes = Effect.runSync(Random.withSeed(Effect.replicateEffect(Random.nextBetween(0, 400), kills), seed))
  const dependency = await startDependency()

  /** For each key, every id that the service has answered it with. */
  const answers = new Map<string, Set<string>>()
  const notices = new Set<string>()
  const poison = new Set<string>()
  let unanswered: Array<string> = []
  let deferred = 0
  let cutShort = 0
  let disconnects = 0

  const order = async (url: string | undefined, key: string) => {
    const answer = await post(`${url}/orders`, { "idempotency-key": key })
    if (answer?.status === 201) answers.set(key, (answers.get(key) ?? new Set<string>()).add(answer.body))
    else unanswered.push(key)
    if (answer === undefined) cutShort++
    return answer !== undefined
  }
  const notify = async (url: string | undefined) => {
    const answer = await post(`${url}/notices`, { id: crypto.randomUUID() })
    if (answer?.status === 200 || answer?.status === 202) notices.add(answer.body)
    if (answer?.status === 202) deferred++
    return answer !== undefined
  }
  const sendPoison = async (url: string | undefined) => {
    const id = `poison-${crypto.randomUUID()}`
    if ((await post(`${url}/notices`, { id }))?.status === 202) poison.add(id)
  }
  /** Leaves while the dependency hangs, and waits for the message to be kept, since no kill may come before that. */
  const disconnect = async (url: string | undefined) => {
    const id = `slow-${crypto.randomUUID()}`
    const client = new AbortController()
    const answer = post(`${url}/notices`, { id }, client.signal)
    await until("the dependency hangs", () => dependency.state.hung.has(id))
    client.abort()
    if ((await answer) === undefined) disconnects++
    notices.add(id)
    await until("the message of a client that left is kept", async () => {
      const stored = await query((sql) => sql`SELECT 1 FROM resilience_outbox WHERE element LIKE ${`%${id}%`}`)
      return stored.length > 0 || dependency.state.received.has(id)
    })
  }
  /** New orders, retries of unanswered ones, and notices, until the service dies. */
  const client = async (url: string | undefined, alive: () => boolean) => {
    const retry = () => unanswered.length === 0 || order(url, unanswered.shift() as string)
    while (alive() && (await order(url, crypto.randomUUID())) && (await retry()) && (await notify(url)));
  }

  let service: Awaited<ReturnType<typeof startService>> | undefined
  try {
    for (const lifetime of lifetimes) {
      service = await startService(database, dependency.url)
      const { url } = service
      await disconnect(url)
      for (let sent = 0; sent < poisonPerLife; sent++) await sendPoison(url)
      const before = notices.size
      let alive = true
      const load = Array.from({ length: clients }, () => client(url, () => alive))
      const hasMetEveryAnswer = () => [302, 401, 500, 503].every((status) => dependency.state.statuses.has(status))
      await until("the service has done some work", () => notices.size > before && hasMetEveryAnswer()).finally(
        async () => {
          await sleep(lifetime)
          await service?.stop("SIGKILL")
          alive = false
        }
      )
      await Promise.all(load)
    }

    dependency.state.troubled = false
    service = await startService(database, dependency.url)
    const { url } = service
    // Every key goes once more, answered or not.
    unanswered.push(...answers.keys())
    await until("every key has its answer", async () => {
      const keys = unanswered
      unanswered = []
      for (const key of keys) await order(url, key)
      return unanswered.length === 0
    })
    // Only other calls' successes show that the poison is to blame, and not the dependency.
    await until("the outbox is empty", async () => {
      await notify(url)
      return (await (await fetch(`${url}/outbox`)).json()).depth === 0
    })
  } finally {
    await service?.stop()
    dependency.server.close().closeAllConnections()
  }

  const rows = await query((sql) => sql<{ key: string; id: string }>`SELECT key, id FROM orders`)
  const letters = await query((sql) => sql<{ element: string }>`SELECT element FROM resilience_outbox`)
  const dead = new Set<string>(letters.map(({ element }) => JSON.parse(element).message))
  const committed = Map.groupBy(rows, ({ key }) => key)
  const { received, deliveries } = dependency.state
  const promised = [...notices, ...rows.map(({ id }) => id)]
  const count = <A>(items: Iterable<A>, is: (item: A) => boolean) => [...items].filter(is).length
  return {
    work: {
      kills,
      keys: answers.size,
      cutShort,
      disconnects,
      poison: poison.size,
      deferred: deferred + rows.length,
      redelivered: deliveries - received.size
    },
    faults: {
      lostWrites: count(promised, (id) => !received.has(id)),
      lostPoison: count(poison, (id) => !dead.has(id)),
      keysRunTwice: count(committed.values(), (runs) => runs.length > 1),
      wrongAnswers: count(answers, ([key, ids]) => ids.size > 1 || !ids.has(committed.get(key)?.[0]?.id as string)),
      unstableKeys: count(received.values(), (keys) => keys.size > 1)
    }
  }
}
