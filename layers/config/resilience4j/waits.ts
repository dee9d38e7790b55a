// The waits of a retry or an open breaker. Resilience4j drops many of these keys in silence; here they apply.
import type { BackoffSettings } from "../catalog.ts"
import type { Findings } from "../Findings.ts"
import type { Block, Setting } from "./Block.ts"

const defaultMultiplier = 1.5
const defaultSpread = 0.5

const terms = {
  retry: { waitKey: "waitDuration", capKey: "exponentialMaxWaitDuration", defaultWait: 500 },
  breaker: { waitKey: "waitDurationInOpenState", capKey: "exponentialMaxWaitDurationInOpenState", defaultWait: 60_000 }
} as const

export const waitsOf = (block: Block, pattern: keyof typeof terms, findings: Findings): BackoffSettings => {
  const { waitKey, capKey, defaultWait } = terms[pattern]
  const wait = block.setting(waitKey)
  const cap = block.setting(capKey)
  const growthFlag = block.setting("enableExponentialBackoff")
  const multiplier = block.setting("exponentialBackoffMultiplier")
  const randomFlag = block.setting("enableRandomizedWait")
  const spread = block.setting("randomizedWaitFactor")
  const grows = growthFlag?.value ?? (multiplier ?? cap) !== undefined
  const randomized = randomFlag?.value ?? spread !== undefined
  const initial = wait?.value ?? defaultWait

  const applied = new Set<Setting>()
  const applyAnyway = (setting: Setting | undefined, ignoredWhen: boolean, missing: string): void => {
    if (!setting || !ignoredWhen || applied.has(setting)) return
    applied.add(setting)
    findings.warn(
      setting.where,
      `Resilience4j ignores this without ${missing}; applied here. Add that to make both agree`
    )
  }
  const growth = grows ? [multiplier, cap] : []
  for (const setting of growth) applyAnyway(setting, !growthFlag, "enableExponentialBackoff: true")
  if (randomized) applyAnyway(spread, !randomFlag, "enableRandomizedWait: true")
  for (const setting of [growthFlag, randomFlag, ...growth, randomized ? spread : undefined]) {
    const unheard = wait ? (setting?.depth ?? 0) > wait.depth : setting?.value !== false
    applyAnyway(setting, unheard, `${waitKey} beside it`)
  }
  if (grows) applyAnyway(cap, !multiplier, "exponentialBackoffMultiplier")
  if (grows && randomized) {
    applyAnyway(spread, !multiplier, "exponentialBackoffMultiplier")
    applyAnyway(cap, !spread, "randomizedWaitFactor")
  }
  if (randomized)
    applyAnyway(
      spread,
      (spread?.depth ?? 0) < (wait?.depth ?? 0),
      `a copy of it beside the ${waitKey} that overrides its own`
    )

  if (pattern === "breaker" && growthFlag?.value && randomFlag?.value) {
    findings.error(randomFlag.where, "a breaker takes this or enableExponentialBackoff, not both")
  }
  if (wait && wait.value < 1 && (growthFlag?.value || randomFlag?.value)) {
    findings.error(wait.where, `is ${wait.value}ms; allowed: 1ms or more, when the wait grows or is randomized`)
  }
  if (grows && cap && cap.value < 1) findings.error(cap.where, `is ${cap.value}ms; allowed: 1ms or more`)
  if (grows && multiplier && multiplier.value < 1) {
    findings.warn(multiplier.where, "waits cannot shrink here, so they stay the same; use 1 or more")
  }
  if (pattern === "retry" && randomized && spread?.value === 0) {
    findings.warn(spread.where, `retries are always jittered, so ${defaultSpread} applies; use a factor above 0`)
  }

  const jittered = pattern === "retry" || (randomized && spread?.value !== 0)
  const factor = grows ? Math.max(1, multiplier?.value ?? defaultMultiplier) : 1
  const share = jittered ? (randomized && spread?.value) || defaultSpread : 0
  const max = Math.min((grows ? cap?.value : undefined) ?? Infinity, factor > 1 ? Infinity : initial * (1 + share))
  return { initial: Math.min(initial, max), factor, max, jitter: jittered ? "proportional" : "none", spread: share }
}
