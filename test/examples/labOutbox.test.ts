import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { expect, it, vi } from "@effect/vitest"
import { Effect } from "effect"
import { scripts, startCopy } from "../../examples/lab/demo/copies.ts"
import { temporaryFolder } from "../support/databases.ts"

const tellsOfCases = async (DATA_DIR: string) => {
  const notified: Array<unknown> = []
  let up = false
  const risk = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined)
    if (up) notified.push([request.method, request.url, body])
    response.writeHead(up ? 200 : 503).end()
  })
  await once(risk.listen(0, "127.0.0.1"), "listening")
  const settings = { DATA_DIR, RISK_URL: `http://127.0.0.1:${(risk.address() as AddressInfo).port}` }
  let lab = await startCopy(scripts.lab, settings)
  const create = (body: string) =>
    fetch(`${lab.url}/cases`, {
      method: "POST",
      headers: { "idempotency-key": "k", "content-type": "application/json" },
      body
    })
  try {
    expect((await create("{")).status).toBe(400)
    const [first, again, other] = [await create("{}"), await create("{}"), await create("[]")]
    expect([first.status, again.status, other.status]).toEqual([201, 201, 409])
    const created = await first.json()
    expect(await again.json()).toEqual(created)

    await lab.stop("SIGKILL")
    up = true
    lab = await startCopy(scripts.lab, settings)
    expect(await (await create("{}")).json()).toEqual(created)
    await vi.waitFor(() => expect(notified).toContainEqual(["POST", "/notify", created]), { timeout: 60_000 })
  } finally {
    await lab.stop()
    risk.close().closeAllConnections()
  }
}

it.live(
  "the lab creates a case once, and tells the risk service of it after an outage and a SIGKILL",
  () => Effect.flatMap(temporaryFolder, (folder) => Effect.promise(() => tellsOfCases(folder))),
  120_000
)
