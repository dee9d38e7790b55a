// The full crash trial: node --conditions=effect-resilience-source test/crash/main.ts [kills] [seed]
import { join } from "node:path"
import { Effect } from "effect"
import { temporaryFolder } from "../support/databases.ts"
import { startPostgres } from "../support/postgres.ts"
import { runTrial } from "./trial.ts"

const [count = "50", seed = "crash"] = process.argv.slice(2)
if (!/^[1-9]\d{0,3}$/.test(count)) throw new Error(`kills is ${count}; allowed: a whole number from 1 to 9999`)
const trial = (database: string) => runTrial(database, Number(count), seed)

const sqlite = await temporaryFolder.pipe(
  Effect.flatMap((folder) => Effect.promise(() => trial(join(folder, "crash.sqlite")))),
  Effect.scoped,
  Effect.runPromise
)
const server = await startPostgres()
const postgres = await server.createDatabase().then(trial).finally(server.stop)

console.table({ SQLite: sqlite.work, PostgreSQL: postgres.work })
console.table({ SQLite: sqlite.faults, PostgreSQL: postgres.faults })
process.exitCode = [sqlite, postgres].some(({ faults }) => Object.values(faults).some(Boolean)) ? 1 : 0
