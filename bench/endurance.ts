// `npm run bench -- endurance` runs each part of the package for a long time, in a process of its own with a memory cap,
// with random faults and interruptions. It fails unless the heap stays flat and nothing is left held.
//   [PART...]   --scale N (multiplies the number of calls)   --seed TEXT   --heaps (prints the heap as it goes)
import { spawnSync } from "node:child_process"
import { parseArgs } from "node:util"
import { endure } from "./endurance/endure.ts"
import { httpClient, promiseFetch } from "./endurance/httpClient.ts"
import { httpServer } from "./endurance/httpServer.ts"
import { outbox } from "./endurance/outbox.ts"
import type { Part } from "./endurance/Part.ts"
import { balancer, core, redis } from "./endurance/policies.ts"
import { promise } from "./endurance/promise.ts"

const capMegabytes = 192

const parts: Record<string, Part> = { core, balancer, promise, httpClient, promiseFetch, httpServer, redis, outbox }

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    scale: { type: "string", default: "1" },
    seed: { type: "string", default: "1" },
    heaps: { type: "boolean", default: false }
  }
})
const { scale, seed, heaps } = values
const names = positionals.length > 0 ? positionals : Object.keys(parts)
if (!(Number(scale) > 0) || names.some((name) => !Object.hasOwn(parts, name))) {
  throw new Error(`Give a --scale above 0, and any of ${Object.keys(parts).join(", ")}`)
}

if (globalThis.gc === undefined) {
  console.log(`Heaps are in MB, after a collection, under a cap of ${capMegabytes}.\n`)
  console.log("| Part | Calls | Heap, second quarter | Last quarter | Left held | Endings |\n|-|-|-|-|-|-|")
  const flags = ["--expose-gc", `--max-old-space-size=${capMegabytes}`, "--disable-warning=ExperimentalWarning"]
  const options = [`--scale=${scale}`, `--seed=${seed}`, ...(heaps ? ["--heaps"] : [])]
  const failed = names.filter((name) => {
    const args = [...process.execArgv, ...flags, import.meta.filename, name, ...options]
    return spawnSync(process.execPath, args, { stdio: "inherit" }).status !== 0
  })
  if (failed.length > 0) console.log(`\nFAILED: ${failed.join(", ")}`)
  process.exitCode = failed.length
} else {
  const [name = ""] = names
  process.exitCode = (await endure(name, parts[name] as Part, { scale: Number(scale), seed, heaps })) ? 0 : 1
}
