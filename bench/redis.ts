// Shared limits and breakers beside their peers, on one Redis that it starts. The contestants of a row take turns, so
// that a change in the machine's load falls on all alike. An argument picks rows by their title.
import { fork } from "node:child_process"
import { once } from "node:events"
import { cpus } from "node:os"
import { startRedis } from "../test/support/redis.ts"
import { median } from "./median.ts"
import { type Row, rows } from "./redis/contestants.ts"

const rounds = 9
const millis = { warmUp: 600, round: 150 }

const redis = await startRedis()
const whole = (value: number): string => Math.round(value).toLocaleString("en")

/** The mean time of the script that has run most often. */
const microsPerCommand = async (): Promise<number> => {
  const stats = await redis.command<string>("INFO", "commandstats")
  const scripts = [...stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+),usec=\d+,usec_per_call=([\d.]+)/g)]
  return Number(scripts.sort((a, b) => Number(b[1]) - Number(a[1]))[0]?.[2] ?? 0)
}

const start = async (row: Row, name: string) => {
  const child = fork(new URL("redis/measure.ts", import.meta.url), [redis.url, `${rows.indexOf(row)}`, name])
  const exited = once(child, "exit")
  const answer = async (): Promise<number> => {
    const [result] = await Promise.race([once(child, "message"), exited.then(() => [])])
    if (result === undefined) throw new Error(`${name} failed`)
    return result
  }
  await answer()
  const run = (millis: number) => {
    child.send(millis)
    return answer()
  }
  const stop = () => {
    child.disconnect()
    return exited
  }
  return { name, run, stop, results: [] as Array<number>, micros: [] as Array<number> }
}

const printRow = async (row: Row): Promise<void> => {
  await redis.command("FLUSHALL")
  const contestants = await Promise.all(Object.keys(row.contestants).map((name) => start(row, name)))
  for (const { run } of contestants) await run(millis.warmUp)
  for (let round = 0; round < rounds; round++) {
    for (const { run, results, micros } of contestants) {
      await redis.command("CONFIG", "RESETSTAT")
      results.push(await run(millis.round))
      micros.push(await microsPerCommand())
    }
  }
  await Promise.all(contestants.map(({ stop }) => stop()))

  const unit = row.measure === "rate" ? "Decisions a second" : "Overhead per call, ns"
  console.log(`\n| ${row.title} | ${unit} | The first is better by | Redis's µs per command |\n|-|-|-|-|`)
  const first = median(contestants[0]?.results ?? [])
  for (const { name, results, micros } of contestants) {
    const ratio = row.measure === "rate" ? first / median(results) : median(results) / first
    console.log(`| ${name} | ${whole(median(results))} | ${ratio.toFixed(2)}× | ${whole(median(micros))} |`)
  }
}

console.log(
  `Node ${process.versions.node}, ${process.arch}, ${cpus().length} cores, Redis on loopback. The median round.`
)
try {
  for (const row of rows) if (row.title.includes(process.argv[2] ?? "")) await printRow(row)
} finally {
  await redis.stop()
}
