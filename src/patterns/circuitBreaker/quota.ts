import type { Result } from "../../extend/Pattern.ts"

/** Whether the dependency refused for a quota, which a policy's throttle handles. A 503 says that it lacks capacity. */
export const isOverQuota = ({ outcome, reading, call }: Result): boolean =>
  outcome === "overloaded" && reading.status !== 503 && call.policy.has("throttle")
