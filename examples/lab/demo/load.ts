import { Agent, request } from "node:http"
import { setTimeout as sleep } from "node:timers/promises"

export interface Sample {
  /** When it was sent, on the clock of `performance.now()`. */
  readonly sentAt: number
  readonly millis: number
  /** 0 if no whole answer came. */
  readonly status: number
  readonly body: string
}

const agent = new Agent({ keepAlive: true, timeout: 4_000 })
const patience = 10_000

export const get = (url: string): Promise<Sample> =>
  new Promise((resolve) => {
    const sentAt = performance.now()
    const end = (status: number, body: string) => resolve({ sentAt, millis: performance.now() - sentAt, status, body })
    const sent = request(url, { agent, timeout: patience }, (response) => {
      let body = ""
      response.on("data", (chunk) => {
        body += chunk
      })
      response.on("end", () => end(response.statusCode ?? 0, body))
      response.on("error", (error) => end(0, error.message))
    })
    sent.on("timeout", () => sent.destroy(new Error("no answer in time")))
    sent.on("error", (error) => end(0, error.message))
    sent.end()
  })

/**
 * Sends at a steady rate however slow the answers are, as independent users do. Resolves when the last has been sent,
 * with the answers still to come.
 */
export const drive = async <A>(perSecond: number, seconds: number, send: (index: number) => Promise<A>) => {
  const answers: Array<Promise<A>> = []
  const start = performance.now()
  while (answers.length < perSecond * seconds) {
    const early = start + (answers.length * 1000) / perSecond - performance.now()
    if (early > 0) await sleep(early)
    answers.push(send(answers.length))
  }
  return answers
}

export const percentile = (samples: ReadonlyArray<Sample>, fraction: number): number => {
  const sorted = samples.map(({ millis }) => millis).sort((a, b) => a - b)
  return sorted[Math.ceil(fraction * sorted.length) - 1] ?? Number.NaN
}
