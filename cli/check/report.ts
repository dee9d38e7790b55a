// A review as text for people, and as JSON.

import type { Shape } from "../../layers/config/catalog.ts"
import { shown } from "../../layers/config/Findings.ts"
import { merge, type Settings } from "../../layers/config/internals.ts"
import { isSection } from "../../src/extend/Options.ts"
import { admittedRate, inFlight, type Traffic, worstCase } from "./analysis.ts"
import type { Review, Reviewed } from "./review.ts"
import { amount, counted, time } from "./units.ts"

const valueText = (value: unknown, shape: Shape | undefined, nested: boolean): string => {
  if (typeof value === "number") return shape?.value?.allowed.includes("duration") ? time(value) : String(value)
  if (typeof value === "function") return valueText(JSON.parse(JSON.stringify(value)), undefined, nested)
  if (Array.isArray(value)) return `[${value.map(shown).join(", ")}]`
  if (!isSection(value)) return shown(String(value))
  const fields = Object.entries(value).map(
    ([name, field]) => `${shown(name)}: ${valueText(field, shape?.named ?? shape?.fields?.get(name), true)}`
  )
  return nested ? `{ ${fields.join(", ")} }` : fields.join("\n")
}

const durationText = (settings: Settings): string => {
  const { attempts, queueing, hedging, backoff, uncut, duration } = worstCase(settings)
  if (duration === Infinity) return "unbounded; set a timeout or a deadline"
  const parts = Object.entries({ queueing, hedging, timeout: settings.timeout })
    .filter(([, millis]) => millis > 0)
    .map(([part, millis]) => `${time(millis)} ${part}`)
  const each = parts.length > 1 ? `(${parts.join(" + ")})` : parts.join("")
  const sum = `${counted(attempts, "attempt")} × ${each}${backoff > 0 ? ` + ${time(backoff)} backoff` : ""}`
  if (duration < uncut) return `${time(duration)}, the deadline; ${sum} would be ${time(uncut)}`
  if (settings.pacing) return `${time(duration)} = ${sum}\nplus any wait for the dependency's quota, up to the deadline`
  const stretched = attempts > 1 ? "\nlonger if a failure asks for a longer wait, as Retry-After does" : ""
  return `${time(duration)} = ${sum}${stretched}`
}

const loadText = (settings: Settings, { rps }: Traffic): string => {
  const { loadOfOne, sustainedLoad } = worstCase(settings)
  const [limit, rate] = [settings.bulkhead?.maxConcurrent, admittedRate(settings)]
  return [
    `${counted(loadOfOne, "request")} for one call`,
    ...(sustainedLoad < loadOfOne ? [`${amount(sustainedLoad)}× in a long outage, held by the retry budget`] : []),
    ...(rps === undefined
      ? []
      : [`${amount(Math.min(rate, rps * sustainedLoad))} a second at ${amount(rps)} calls a second`]),
    ...(limit === undefined
      ? []
      : [`at most ${limit} at once${settings.bulkhead?.adaptive ? ", and fewer as the limit adapts" : ""}`]),
    ...(settings.throttle ? ["less while the dependency refuses calls, held by the throttle"] : []),
    ...(rate < Infinity ? [`at most ${amount(rate)} a second`] : [])
  ].join("\n")
}

const concurrencyText = (settings: Settings, rps: number, latency: number | undefined): string => {
  const limit = settings.bulkhead?.adaptive ? undefined : settings.bulkhead?.maxConcurrent
  const longest = Math.min(settings.timeout, settings.deadline)
  const rate = Math.min(rps, admittedRate(settings))
  const product = (millis: number): string => `${inFlight(rate, millis)} = ${amount(rate)} a second × ${time(millis)}`
  return [
    ...(latency === undefined ? [] : [`${product(latency)}, at the usual latency`]),
    longest === Infinity ? "unbounded if calls hang" : `${product(longest)}, if every call takes as long as it may`,
    ...(limit !== undefined
      ? [`the bulkhead's ${limit} are enough while calls average under ${time(Math.floor((limit * 1_000) / rate))}`]
      : [])
  ].join("\n")
}

const policyText = ({ name, settings, options, shape }: Reviewed, traffic: Traffic): string => {
  const rows = [
    ...Object.entries(options).map(([option, value]) => [option, valueText(value, shape.fields?.get(option), false)]),
    ["worst-case duration", durationText(settings)],
    ["worst-case load", loadText(settings, traffic)],
    ...(traffic.rps === undefined
      ? []
      : [["concurrency needed", concurrencyText(settings, traffic.rps, traffic.latency)]])
  ]
  const lines = rows.map(
    ([label = "", text = ""]) => `  ${label.padEnd(21)}${text.replaceAll("\n", `\n${" ".repeat(23)}`)}`
  )
  return [shown(name), ...lines].join("\n")
}

export const asText = ({ policies, warnings, errors }: Review, traffic: Traffic): string =>
  [
    ...policies.map((policy) => policyText(policy, traffic)),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...errors.map((error) => `error: ${error}`),
    `${policies.length} ${policies.length === 1 ? "policy" : "policies"}, ${counted(warnings.length, "warning")}, ${counted(errors.length, "error")}`
  ].join("\n\n")

export const asJson = ({ policies, warnings, errors }: Review): string => {
  const entries = policies.map(({ name, settings, options }) => {
    const openFor = settings.circuitBreaker?.openFor.backoff?.initial
    return [name, merge(options, { circuitBreaker: openFor === undefined ? undefined : { openFor } })]
  })
  // JSON has no Infinity, and options take the word.
  const keepInfinity = (_: string, value: unknown): unknown => (value === Infinity ? "Infinity" : value)
  return JSON.stringify({ policies: Object.fromEntries(entries), warnings, errors }, keepInfinity, 2)
}
