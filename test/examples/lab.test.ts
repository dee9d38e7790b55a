import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import { type Copy, scripts, startCopy } from "../../examples/lab/demo/copies.ts"
import { get, type Sample } from "../../examples/lab/demo/load.ts"
import { type FakeRisk, startFakeRisk } from "../../examples/lab/fakeRisk.ts"

const patiently = { timeout: 20_000, interval: 20 }

const token = "a-token-for-these-tests"

describe("the lab", () => {
  let risk: FakeRisk
  let lab: Copy
  const json = async (path: string, init?: RequestInit) => (await fetch(lab.url + path, init)).json()
  const postMany = (count: number, path: string) =>
    Promise.all(Array.from({ length: count }, () => fetch(lab.url + path, { method: "POST" })))

  beforeAll(async () => {
    risk = await startFakeRisk()
    lab = await startCopy(scripts.lab, { RISK_URL: risk.url, ADMIN_TOKEN: token })
  }, 60_000)
  afterAll(() => Promise.all([lab.stop(), risk.stop()]))

  it("serves cases and decides them", async () => {
    expect(await json("/cases/7")).toEqual({ id: "7", status: "open" })
    await vi.waitFor(async () => expect(await json("/cases/7/decision")).toEqual({ decision: "approved" }), patiently)
  })

  it("takes a new case as JSON of a bounded size, with or without a key", async () => {
    const statuses = []
    for (const headers of [{}, { "idempotency-key": crypto.randomUUID() }]) {
      for (const body of ["", "{", JSON.stringify("x".repeat(2 ** 20)), "{}"]) {
        statuses.push((await fetch(`${lab.url}/cases`, { method: "POST", headers, body })).status)
      }
    }
    expect(statuses).toEqual([400, 400, 413, 201, 400, 400, 413, 201])
  })

  it("accepts ten messages in a second, and refuses more", async () => {
    const start = performance.now()
    const statuses = (await postMany(45, "/sms")).map(({ status }) => status)
    const accepted = statuses.filter((status) => status === 202).length
    expect(accepted).toBeGreaterThanOrEqual(10)
    expect(accepted).toBeLessThanOrEqual(10 * Math.ceil((performance.now() - start) / 1000))
    expect(statuses.filter((status) => status === 429)).toHaveLength(45 - accepted)
  })

  it("reports the risk service as down while its breaker is forced open", async () => {
    const admin = /Admin on (\S+)/.exec(lab.output())?.[1]
    for (const [state, risk] of Object.entries({ open: "down", automatic: "up" })) {
      const headers = { authorization: `Bearer ${token}` }
      await fetch(`${admin}/resilience/force?name=risk&state=${state}`, { method: "POST", headers })
      await vi.waitFor(async () => expect((await json("/health/ready")).dependencies).toEqual({ risk }), patiently)
    }
  })

  it("falls back to manual review, reports the open breaker and stays ready", async () => {
    const events = (await fetch(`${lab.url}/events`)).body?.pipeThrough(new TextDecoderStream()) ?? []
    risk.behave({ status: 500 })
    let seen = ""
    const watch = async () => {
      for await (const chunk of events) {
        seen += chunk
        if (seen.includes('"Open"')) break
      }
    }
    const watching = watch()
    // Each round stays under the guard's floor, so that a busy machine sheds none of it.
    for (let round = 0; round < 100 && !seen.includes('"Open"'); round++) {
      const decisions = await Promise.all(Array.from({ length: 30 }, () => json("/cases/7/decision")))
      expect(new Set(decisions.map(({ decision }) => decision))).toEqual(new Set(["manual-review"]))
    }
    await watching
    expect(seen).toContain('event: risk\ndata: {"breaker":"Closed"}')
    expect(seen).toContain('event: risk\ndata: {"breaker":"Open"}')
    expect((await fetch(`${lab.url}/health/ready`)).status).toBe(200)
  })
})

describe("a SIGTERM under load", () => {
  it("loses no accepted request or job", { timeout: 90_000 }, async ({ onTestFinished }) => {
    const risk = await startFakeRisk()
    const lab = await startCopy(scripts.lab, { RISK_URL: risk.url })
    onTestFinished(async () => void (await Promise.all([lab.stop(), risk.stop()])))
    risk.behave({ delayMs: 150 })

    // Each client keeps one connection busy, and ignores readiness, until the port no longer takes connections.
    const samples: Array<Sample> = []
    const giveUpAt = performance.now() + 60_000
    const client = async (path: string) => {
      while (performance.now() < giveUpAt) {
        const sample = await get(lab.url + path)
        samples.push(sample)
        if (sample.status !== 200) return sample
      }
    }
    const clients = Array.from({ length: 20 }, (_, n) => client(n < 2 ? "/cases/1" : `/cases/${n}/decision`))
    await vi.waitFor(() => expect(risk.stats.calls).toBeGreaterThan(50), patiently)
    const { id } = await (await fetch(`${lab.url}/exports`, { method: "POST" })).json()

    const signalledAt = performance.now()
    await lab.stop("SIGTERM")

    for (const last of await Promise.all(clients)) expect(last?.body).toMatch(/shutting-down|ECONNREFUSED/)
    expect(samples.filter(({ sentAt, status }) => sentAt > signalledAt && status === 200).length).toBeGreaterThan(0)
    expect(lab.output()).toMatch(new RegExp(`Export finished[^]*${id}`))
    expect(lab.output()).not.toMatch(/ERROR|grace period/)
  })
})
