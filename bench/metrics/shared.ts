import type { Workload } from "../calls/contestant.ts"

export const stack = {
  idempotent: true,
  bulkhead: { maxConcurrent: 1_000_000 },
  circuitBreaker: {},
  retry: {},
  timeout: "10 seconds"
} as const

export const percent: Intl.NumberFormat = new Intl.NumberFormat("en", { style: "percent", signDisplay: "always" })

export const nanosPerCall = async (workload: Workload, calls = 5_000): Promise<number> => {
  const start = process.threadCpuUsage()
  await workload(calls, 1)
  const { user, system } = process.threadCpuUsage(start)
  return ((user + system) * 1000) / calls
}
