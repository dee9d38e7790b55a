// The CPU-bound half of `workerThreads.ts`: it runs on a thread of its own, and answers each message with one.
import { parentPort } from "node:worker_threads"

const isPrime = (n: number): boolean => {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false
  return true
}

parentPort?.on("message", (below: number) => {
  if (!Number.isSafeInteger(below)) throw new RangeError(`${below} is not a whole number`)
  let count = 0
  for (let n = 2; n < below; n++) if (isPrime(n)) count++
  parentPort?.postMessage(count)
})
