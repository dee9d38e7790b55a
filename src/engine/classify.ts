import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { format } from "effect/Formatter"
import type { AnyExit } from "../extend/contract.ts"
import { firstError } from "../internal/errors.ts"
import type { PolicySettings } from "../internal/options/policy.ts"
import * as Outcome from "../Outcome.ts"
import type { Call } from "./Call.ts"

const isExpected = (call: Call, { expected }: PolicySettings, exit: AnyExit): boolean => {
  if (Exit.isSuccess(exit) || Cause.hasDies(exit.cause)) return false
  const error = firstError(exit)
  return typeof expected === "function"
    ? call.consult("expected", expected, error) === true
    : expected.some((tag) => Outcome.hasTag(error, tag))
}

const byUser = (call: Call, settings: PolicySettings, exit: AnyExit): Partial<Outcome.Reading> | undefined => {
  const chosen = settings.classify && call.consult("classify", settings.classify, exit)
  if (chosen !== undefined) {
    if (Outcome.all.includes(chosen)) return { outcome: chosen, source: "classify", retryable: true }
    const defect = new TypeError(`${format(chosen)} is not one of ${Outcome.all.join(", ")}`)
    call.reportFault("`classify` failed, so the default applies", Cause.die(defect))
  }
  return isExpected(call, settings, exit) ? { outcome: "success", source: "expected" } : undefined
}

/** The policy's `classify` and `expected`, then those of the instances that it shares, the protocol, and the default. */
export const classify = (
  call: Call,
  exit: AnyExit,
  sharedFrom: ReadonlyArray<{ readonly settings: PolicySettings }>
): Outcome.Reading => {
  let chosen = byUser(call, call.policy.settings, exit)
  for (const { settings } of sharedFrom) chosen ??= byUser(call, settings, exit)
  const reading = Outcome.read(exit, () => call.clock.currentTimeMillisUnsafe())
  const byProtocol = call.options.protocol?.read?.(exit, call)
  if (chosen === undefined && byProtocol === undefined) return reading
  // Some of a reading's fields are getters, which spreading would lose.
  const { outcome, source, status, retryAfter, retryable, headers } = reading
  return { outcome, source, status, retryAfter, retryable, headers, ...byProtocol, ...chosen }
}
