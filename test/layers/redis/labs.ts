import { type Copy, scripts, startCopy } from "../../../examples/lab/demo/copies.ts"

/** Copies of the lab on one Redis, each with its clocks 30 s ahead of the one before. */
export const startLabs = (count: number, redisUrl: string, settings: Record<string, string> = {}) =>
  Promise.all(
    Array.from({ length: count }, (_, index) =>
      startCopy(scripts.lab, {
        NODE_OPTIONS: `--import=${new URL("skewClocks.ts", import.meta.url)}`,
        CLOCK_SKEW_MS: String(30_000 * index),
        REDIS_URL: redisUrl,
        REPLICAS: String(count),
        ...settings
      })
    )
  )

const reports = (metric: RegExp) => async (lab: Copy) => {
  const admin = /Admin on (http:\S+)/.exec(lab.output())?.[1] ?? ""
  return metric.test(await (await fetch(new URL("/metrics", admin))).text())
}

export const isSharing = reports(/redis_sharing(\{.*\})? 1$/m)
export const riskIsOpen = reports(/circuitbreaker_state\{(?=.*name="risk")(?=.*state="open").*\} 1$/m)

export const sendSms = async (lab: Copy) => {
  const response = await fetch(`${lab.url}/sms`, { method: "POST" })
  await response.arrayBuffer()
  return response.status
}
