// Runs the tutorial's files as they stand on the page, on ports that are free.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { freePort, launch } from "./support/processes.ts"
import { root } from "./support/typeCheck.ts"

it("gives a service that rides out a hang, says so on its dashboard, and recovers", { timeout: 90_000 }, async () => {
  const ports = { 4000: await freePort(), 8080: await freePort(), 8081: await freePort() }
  const page = readFileSync(join(root, "docs/tutorial.md"), "utf8").replace(
    /\b(4000|808[01])\b/g,
    (port) => ports[port]
  )
  mkdirSync(join(root, ".data"), { recursive: true })
  const folder = mkdtempSync(join(root, ".data/tutorial-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [, name = "", source = ""] of page.matchAll(/Save this as `(.+?)`.*?```ts\n(.*?)```/gs)) {
    writeFileSync(join(folder, name), source)
    const args = ["--conditions=effect-resilience-source", join(folder, name)]
    const program = await launch(process.execPath, args, /are up|Listening[\s\S]*Listening/)
    onTestFinished(() => program.stop())
  }
  const get = async (port: number, path: string) => (await fetch(`http://127.0.0.1:${ports[port]}${path}`)).text()
  const prices = async () => [...new Set(await Promise.all(Array.from({ length: 10 }, () => get(8080, "/price"))))]
  const eventually = (read: () => Promise<unknown>) => expect.poll(read, { timeout: 30_000 })

  await eventually(prices).toEqual(['{"price":42}'])
  expect(await get(8081, "/")).toContain("<title>")

  await get(4000, "/toggle")
  expect(await prices()).toEqual(['{"price":"ask us"}'])
  const health = async () => (await prices()) && JSON.parse(await get(8081, "/resilience/health"))
  await eventually(health).toMatchObject({ status: "degraded" })
  await eventually(async () => (await prices()) && get(8081, "/resilience")).toContain('"Open"')

  await get(4000, "/toggle")
  await eventually(prices).toEqual(['{"price":42}'])
})
