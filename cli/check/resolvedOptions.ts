import { merge, type Written } from "../../src/internal/options/merge.ts"
import type {
  BackoffSettings,
  BulkheadSettings,
  LimitSettings,
  RateLimitSettings,
  Settings
} from "../../src/internal/options/settings.ts"

const backoffOptions = (backoff: BackoffSettings | undefined): Written | undefined =>
  backoff && { ...backoff, spread: backoff.jitter === "proportional" ? backoff.spread : undefined }

const bulkheadOptions = ({ maxConcurrent, adaptive, maxPerTenant, tenants, ...queue }: BulkheadSettings): Written => ({
  maxConcurrent: adaptive ? "adaptive" : maxConcurrent,
  ...adaptive,
  // Derived from other options, and not one itself.
  patience: undefined,
  ...queue,
  maxPerTenant: maxPerTenant === Infinity ? undefined : maxPerTenant,
  tenants: tenants.size > 0 ? Object.fromEntries(tenants) : undefined
})

const rateLimitOptions = ({ limits: [main, ...others], ...queue }: RateLimitSettings): Written => {
  const { limit, per, burst } = main as LimitSettings
  const also = Object.fromEntries(others.map(({ name, ...rate }) => [name, rate]))
  return { limit, per, burst, ...queue, also: others.length > 0 ? also : undefined }
}

/** Settings as the options that would give them, with every default spelt out and times in milliseconds. */
export const resolvedOptions = (settings: Settings): Written => {
  const { timeout, deadline, retry, hedge, budget, circuitBreaker, bulkhead, rateLimit } = settings
  // Merging drops what is undefined.
  return merge(
    {},
    {
      ...settings,
      idempotent: undefined,
      timeout: timeout === Infinity ? false : timeout,
      deadline: deadline === Infinity ? undefined : deadline,
      retry: retry && { ...retry, schedule: undefined, backoff: backoffOptions(retry.backoff) },
      budget: budget ?? ((retry ?? hedge) && false),
      circuitBreaker: circuitBreaker && {
        ...circuitBreaker,
        probeFollowsTimeout: undefined,
        openFor: backoffOptions(circuitBreaker.openFor.backoff)
      },
      bulkhead: bulkhead && bulkheadOptions(bulkhead),
      rateLimit: rateLimit && rateLimitOptions(rateLimit)
    }
  )
}
