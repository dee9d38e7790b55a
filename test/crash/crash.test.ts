import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { temporaryFolder } from "../support/databases.ts"
import { describeWithPostgres } from "../support/postgres.ts"
import { runTrial } from "./trial.ts"

const survives = async (database: string) => {
  const { work, faults } = await runTrial(database, 2, "test")
  expect(faults).toEqual({ lostWrites: 0, lostPoison: 0, keysRunTwice: 0, wrongAnswers: 0, unstableKeys: 0 })
  expect(work.poison).toBeGreaterThan(0)
  expect(work.keys).toBeGreaterThan(0)
  expect(work.deferred).toBeGreaterThan(work.keys)
}

const title = "SIGKILL loses no accepted write, and no key takes effect twice"
const timeout = 180_000

it.live(
  `${title}, on SQLite`,
  () => Effect.flatMap(temporaryFolder, (folder) => Effect.promise(() => survives(join(folder, "crash.sqlite")))),
  timeout
)

describeWithPostgres("on PostgreSQL", (postgres) => {
  it(title, async () => survives(await postgres().createDatabase()), timeout)
})
