// Eight client processes overload one HTTP server on loopback, under `Policy.adaptive` and under a bare timeout. The
// server has 20 workers and a queue with no bound, and finishes the work of callers who have left.
import { execFile } from "node:child_process"
import { setMaxListeners } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { promisify } from "node:util"
import { Effect, References, Semaphore } from "effect"
import { Policy } from "effect-resilience"

const clients = 8
const workers = 20
const latency = 100
const capacity = (1000 * workers) / latency
/** In milliseconds: the processes start, send half the capacity, then three times it, which is judged after a while. */
const plan = { start: 6_000, calm: 4_000, settle: 6_000, judged: 12_000 }

/** Prints the latencies of the judged calls that succeeded. */
const client = Effect.fnUntraced(function* (url: string, preset: string, startAt: number) {
  const patterns = preset === "adaptive" ? Policy.adaptive : {}
  const policy = yield* Policy.make({ ...patterns, name: "pool", idempotent: true, timeout: 20 * latency })
  const get = policy.protect(Effect.tryPromise(async (signal) => (await fetch(url, { signal })).text()))
  const latencies: Array<number> = []
  for (let at = 0; at < plan.calm + plan.settle + plan.judged; ) {
    at -= (Math.log(1 - Math.random()) * 1000 * clients) / (capacity * (at < plan.calm ? 0.5 : 3))
    yield* Effect.sleep(Math.max(0, startAt + at - Date.now()))
    const sentAt = performance.now()
    const judged = at > plan.calm + plan.settle
    yield* Effect.forkChild(Effect.ignore(Effect.map(get, () => judged && latencies.push(performance.now() - sentAt))))
  }
  yield* Effect.sleep(20 * latency)
  console.log(JSON.stringify(latencies))
}, Effect.scoped)

const measure = async (preset: string): Promise<string> => {
  const pool = Semaphore.makeUnsafe(workers)
  const stop = new AbortController()
  const server = createServer((_, response) => {
    const work = Effect.andThen(
      Effect.sleep(latency * (0.5 + Math.random())),
      Effect.sync(() => response.end("ok"))
    )
    Effect.runFork(pool.withPermit(work), { signal: stop.signal })
  })
  setMaxListeners(0, stop.signal)
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve))
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
  const args = [...process.execArgv, import.meta.filename, url, preset, String(Date.now() + plan.start)]
  const run = () => promisify(execFile)(process.execPath, args, { timeout: 60_000 })
  const outputs = await Promise.all(Array.from({ length: clients }, run))
  stop.abort()
  server.close().closeAllConnections()

  const latencies = outputs.flatMap(({ stdout }): Array<number> => JSON.parse(stdout)).sort((a, b) => a - b)
  const goodput = (100 * latencies.length) / ((capacity * plan.judged) / 1000)
  const percentiles = [0.5, 0.99].map((share) => latencies[Math.floor(share * latencies.length)]?.toFixed(0) ?? "")
  return `| ${[preset, `${goodput.toFixed(0)}%`, ...percentiles].join(" | ")} |`
}

const [url, preset, startAt] = process.argv.slice(2)
if (url && preset)
  await Effect.runPromise(
    Effect.provideService(client(url, preset, Number(startAt)), References.MinimumLogLevel, "Error")
  )
else {
  console.log("| Clients | Goodput | p50, ms | p99, ms |\n|-|-|-|-|")
  for (const preset of ["adaptive", "timeout only"]) console.log(await measure(preset))
}
