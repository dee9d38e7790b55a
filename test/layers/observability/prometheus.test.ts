import { spawnSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { expect, it, onTestFinished } from "vitest"
import { scripts, startCopy } from "../../../examples/lab/demo/copies.ts"
import { get } from "../../../examples/lab/demo/load.ts"
import { startFakeRisk } from "../../../examples/lab/fakeRisk.ts"
import { launch, onFreePort } from "../../support/processes.ts"
import { describeWith } from "../../support/programs.ts"

const asset = (path: string) => fileURLToPath(new URL(`../../../assets/${path}`, import.meta.url))

const startPrometheus = async (program: string, target: string) => {
  const folder = mkdtempSync(join(tmpdir(), "effect-resilience-prometheus-"))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  const config = {
    global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
    rule_files: [asset("prometheus/alerts.yml")],
    scrape_configs: [{ job_name: "lab", static_configs: [{ targets: [target] }] }]
  }
  writeFileSync(join(folder, "prometheus.yml"), JSON.stringify(config))
  const [port, server] = await onFreePort((port) =>
    launch(
      program,
      [
        `--config.file=${folder}/prometheus.yml`,
        `--storage.tsdb.path=${folder}/data`,
        `--web.listen-address=127.0.0.1:${port}`
      ],
      /ready to receive web requests/
    )
  )
  onTestFinished(() => server.stop())

  /** The values that a query gives, now or over the time since `start`. */
  return async (query: string, start?: number): Promise<Array<number>> => {
    const range = start === undefined ? {} : { start: `${start}`, end: `${Date.now() / 1000}`, step: "0.5" }
    const path = start === undefined ? "query" : "query_range"
    const response = await fetch(`http://127.0.0.1:${port}/api/v1/${path}?${new URLSearchParams({ query, ...range })}`)
    const { error, data } = await response.json()
    if (error !== undefined) throw new Error(`${query}: ${error}`)
    type Sample = [time: number, value: string]
    const results: Array<{ value: Sample; values?: Array<Sample> }> = data.result
    return results
      .flatMap(({ value, values = [value] }) => values.map(([, text]) => Number(text)))
      .filter(Number.isFinite)
  }
}

const grafanaQueries = (): Array<string> => {
  const { panels, templating } = JSON.parse(readFileSync(asset("grafana/dashboard.json"), "utf8")) as {
    panels: Array<{ targets?: Array<{ expr: string }> }>
    templating: { list: Array<{ query: string }> }
  }
  return [
    ...panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr)),
    ...templating.list.flatMap(({ query }) => /^label_values\((.*), \w+\)$/.exec(query)?.[1] ?? [])
  ].map((query) => query.replaceAll("$job", "lab").replaceAll("$name", ".+").replaceAll("$__rate_interval", "1m"))
}

describeWith("prometheus", "a real Prometheus", (prometheus) => {
  it("follows the lab through an outage, and has data for every query of the Grafana dashboard", async () => {
    const start = Date.now() / 1000
    const risk = await startFakeRisk()
    onTestFinished(risk.stop)
    const lab = await startCopy(scripts.lab, { RISK_URL: risk.url })
    onTestFinished(async () => void (await lab.stop()))
    const admin = new URL(/Admin on (http:\S+)/.exec(lab.output())?.[1] ?? "")
    const query = await startPrometheus(prometheus, admin.host)

    const callUntil = (condition: string) => {
      const callAndAsk = async () => {
        await Promise.all([1, 2, 3, 4, 5].map((id) => get(`${lab.url}/cases/${id}/decision`)))
        return query(condition)
      }
      return expect.poll(callAndAsk, { timeout: 60_000, interval: 100, message: condition }).not.toEqual([])
    }
    await callUntil('rate(resilience_circuitbreaker_calls_seconds_count{name="risk",kind="successful"}[1m]) > 0')
    risk.behave({ status: 500 })
    await callUntil('ALERTS{alertname="ResilienceBreakerOpen",name="risk"}')
    await callUntil('resilience_fallback_calls_total{name="risk"} > 0')
    // A rate needs two scrapes that differ, and the breaker could close before the second.
    await callUntil('rate(resilience_refusals_total{name="risk"}[1m]) > 0')
    risk.behave({})
    await callUntil('resilience_circuitbreaker_state{name="risk",state="closed"} == 1')

    const queries = grafanaQueries()
    const answers = await Promise.all(queries.map((expr) => query(expr, start)))
    expect(queries.length).toBeGreaterThan(20)
    // The lab has no balancer, so those queries are only shown to be valid.
    expect(queries.filter((expr, i) => answers[i]?.length === 0 && !expr.includes("_balancer_"))).toEqual([])

    const input = (await get(`${admin}metrics`)).body
    const lint = spawnSync(join(dirname(prometheus), "promtool"), ["check", "metrics"], { input, encoding: "utf8" })
    expect(lint).toMatchObject({ status: 0, stdout: "", stderr: "" })
  }, 240_000)
})
