import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { loaded } from "./files.ts"

const examplesIn = (page: string) =>
  Promise.all([...readFileSync(page, "utf8").matchAll(/```yaml\n([^`]*)```/g)].map(([, text = ""]) => loaded(text)))

it("loads the file on the configuration page as the page describes it", async () => {
  const [first] = await examplesIn("docs/configuration.md")
  expect(first?.policies.risk).toMatchObject({ timeout: 800, retry: { maxAttempts: 4 } })
})

it("loads the file on the Resilience4j page without a warning", async () => {
  expect(await examplesIn("docs/resilience4j.md")).toMatchObject([
    { warnings: [], policies: { billing: { timeout: 1500, deadline: 4000, circuitBreaker: { minimumCalls: 15 } } } }
  ])
})
