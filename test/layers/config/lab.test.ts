import { readFileSync, renameSync, writeFileSync } from "node:fs"
import { expect, it, onTestFinished } from "vitest"
import { scripts, startCopy } from "../../../examples/lab/demo/copies.ts"
import { startFakeRisk } from "../../../examples/lab/fakeRisk.ts"
import { write } from "./files.ts"

it("has the lab follow its policy file while it runs", { timeout: 90_000 }, async () => {
  const shipped = readFileSync("examples/lab/policies.yml", "utf8")
  const withTimeout = (timeout: string) => shipped.replace("timeout: 800ms", `timeout: ${timeout}`)
  const path = write({ "policies.yml": withTimeout("20ms") })
  const risk = await startFakeRisk()
  onTestFinished(() => risk.stop())
  risk.behave({ delayMs: 300 })
  const lab = await startCopy(scripts.lab, { POLICY_FILE: path, RISK_URL: risk.url })
  onTestFinished(async () => void (await lab.stop()))

  const decision = async () => (await (await fetch(`${lab.url}/cases/1/decision`)).json()).decision
  const save = async (timeout: string, logged: string) => {
    writeFileSync(`${path}.new`, withTimeout(timeout))
    renameSync(`${path}.new`, path)
    await expect.poll(lab.output, { timeout: 30_000 }).toContain(logged)
  }

  expect(await decision()).toBe("manual-review")
  await save("30s", "new settings for risk")
  expect(await decision()).toMatch(/approved|rejected/)
  await save("soon", 'resilience.risk.timeout: is "soon"')
  expect(await decision()).toMatch(/approved|rejected/)
})
