// A stand-in for the risk service, which can be made slow or broken while it runs:
//   curl -X POST "$RISK_URL/control?delayMs=5000&status=200"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"

export interface Behaviour {
  readonly delayMs: number
  readonly status: number
}

export const healthy: Behaviour = { delayMs: 10, status: 200 }

const within = (value: number, least: number, most: number) =>
  Number.isInteger(value) && value >= least && value <= most

export const startFakeRisk = async () => {
  let behaviour = healthy
  const stats = { calls: 0, inFlight: 0, peakInFlight: 0 }

  const control = (query: URLSearchParams): [status: number, body: unknown] => {
    const delayMs = Number(query.get("delayMs") ?? healthy.delayMs)
    const status = Number(query.get("status") ?? healthy.status)
    if (!within(delayMs, 0, 3_600_000) || !within(status, 200, 599)) {
      return [400, { error: "delayMs is 0 to 3600000, and status is 200 to 599" }]
    }
    behaviour = { delayMs, status }
    return [200, behaviour]
  }

  const server = createServer((request, response) => {
    const answer = (status: number, body: unknown) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body))
    const [path, query] = (request.url ?? "").split("?")
    request.resume()
    if (path === "/control" && request.method === "POST") return answer(...control(new URLSearchParams(query)))
    if (path === "/stats") return answer(200, stats)

    const { delayMs, status } = behaviour
    stats.calls++
    stats.peakInFlight = Math.max(stats.peakInFlight, ++stats.inFlight)
    const timer = setTimeout(() => answer(status, path === "/score" && status === 200 ? { score: 42 } : {}), delayMs)
    response.once("close", () => {
      stats.inFlight--
      clearTimeout(timer)
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    stats,
    behave: (next: Partial<Behaviour>) => {
      behaviour = { ...healthy, ...next }
    },
    stop: async () => {
      server.close().closeAllConnections()
      await once(server, "close")
    }
  }
}

export type FakeRisk = Awaited<ReturnType<typeof startFakeRisk>>
