// Each section's properties as options, with Resilience4j's defaults for those left out.
import { availableParallelism } from "node:os"
import type { Written } from "../../../src/extend/Options.ts"
import type { Findings } from "../Findings.ts"
import type { Block } from "./Block.ts"
import type { Property } from "./sections.ts"
import { waitsOf } from "./waits.ts"

const warnOf = (block: Block, property: Property, findings: Findings, problem: string): void =>
  findings.warn(block.setting(property)?.where ?? block.where, problem)

// In floats, 33.3 / 100 is 0.33299999999999996.
const fraction = (percent: number): number => Number((percent / 100).toPrecision(12))

const initialStates = {
  CLOSED: "Closed",
  DISABLED: "Disabled",
  FORCED_OPEN: "ForcedOpen",
  METRICS_ONLY: "MetricsOnly",
  OPEN: undefined,
  HALF_OPEN: undefined
}

export const defaultSlowCall = { after: 60_000, rate: 1 } as const

export const breakerOptions = (block: Block, findings: Findings): Written => {
  const size = block.get("slidingWindowSize") ?? 100
  const byTime = block.get("slidingWindowType") === "TIME_BASED"
  const openFor = waitsOf(block, "breaker", findings)
  const minimum = block.get("minimumNumberOfCalls")
  if (!byTime && minimum !== undefined && minimum > size) {
    warnOf(
      block,
      "minimumNumberOfCalls",
      findings,
      `a window of ${size} calls never holds ${minimum}, so ${size} applies, as in Resilience4j; lower it, or raise slidingWindowSize`
    )
  }
  const state = block.get("initialState")
  if (state && !initialStates[state]) {
    warnOf(
      block,
      "initialState",
      findings,
      `a breaker cannot start ${state} here, so it starts closed; FORCED_OPEN carries over`
    )
  }
  if (block.get("transitionToStateAfterWaitDuration") === "CLOSED") {
    warnOf(
      block,
      "transitionToStateAfterWaitDuration",
      findings,
      "CLOSED cannot carry over: a probe that runs out of time reopens the breaker"
    )
  }
  return {
    window: byTime ? { time: size * 1000 } : { calls: size },
    // Not capped at the window's size, since it also says how many probes a verdict needs.
    minimumCalls: minimum ?? 100,
    failureRate: fraction(block.get("failureRateThreshold") ?? 50),
    slowCall: {
      after: block.get("slowCallDurationThreshold") ?? defaultSlowCall.after,
      rate: fraction(block.get("slowCallRateThreshold") ?? defaultSlowCall.rate * 100)
    },
    probes: block.get("permittedNumberOfCallsInHalfOpenState") ?? 10,
    openFor: openFor.factor === 1 && openFor.jitter === "none" ? openFor.initial : openFor,
    probeTimeout: block.get("maxWaitDurationInHalfOpenState") || undefined,
    initialState: state && initialStates[state]
  }
}

export const retryOptions = (block: Block, findings: Findings): Written => ({
  maxAttempts: block.get("maxAttempts") ?? 3,
  backoff: waitsOf(block, "retry", findings)
})

export const rateLimitOptions = (block: Block, findings: Findings): Written => {
  const per = block.get("limitRefreshPeriod")
  if (per === undefined) {
    findings.warn(
      block.where,
      "has no limitRefreshPeriod, and the default of 500ns limits nothing; set one, such as 1s"
    )
  }
  return {
    limit: block.get("limitForPeriod") ?? 50,
    per: per ?? 0.0005,
    maxWait: block.get("timeoutDuration") ?? 5_000
  }
}

export const timeoutOption = (block: Block, findings: Findings): number => {
  if (block.get("cancelRunningFuture") === false) {
    warnOf(
      block,
      "cancelRunningFuture",
      findings,
      "false cannot carry over: an attempt that times out is always interrupted"
    )
  }
  return block.get("timeoutDuration") ?? 1_000
}

export const bulkheadOptions = (block: Block): Written => ({
  maxConcurrent: block.get("maxConcurrentCalls") ?? 25,
  maxWait: block.get("maxWaitDuration") ?? 0
})

/** A pool's queue has no time limit of its own. The time limiter around it has, so `patience` is the timeout. */
export const threadPoolOptions = (block: Block, patience: number, findings: Findings): Written => {
  const [max, core] = [block.get("maxThreadPoolSize") ?? 0, block.get("coreThreadPoolSize") ?? 0]
  if (max > 0 && max < core) {
    findings.error(
      block.setting("maxThreadPoolSize")?.where ?? block.where,
      `is ${max}; allowed: at least coreThreadPoolSize, ${core}`
    )
  }
  const capacity = block.get("queueCapacity") ?? -1
  return {
    maxConcurrent: max > 0 ? max : Math.max(core, availableParallelism()),
    maxWait: capacity === 0 ? 0 : patience,
    maxQueue: capacity < 0 ? 100 : capacity
  }
}
