import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { format } from "effect/Formatter"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import * as Outcome from "../../Outcome.ts"
import { firstError } from "../errors.ts"
import type { Settings } from "../options/settings.ts"
import type { AnyExit, Call, Host } from "./Call.ts"

const reported = new WeakSet<Host>()

/** Logs the first fault in a policy's callbacks. There would be one for every call. */
const reportOnce = (call: Call, option: string, defect: unknown): undefined => {
  if (reported.has(call.host)) return
  reported.add(call.host)
  const message = `${call.host.name}: \`${option}\` failed, so the default applies. This is logged once.`
  Effect.runForkWith(call.context)(Effect.logError(message, Cause.die(defect)))
}

/** Asks a user's callback. One that throws must not cost the caller a result, such as the receipt for a charge. */
export const consult = <In, Out>(call: Call, option: string, ask: (input: In) => Out, input: In): Out | undefined => {
  try {
    return ask(input)
  } catch (defect) {
    return reportOnce(call, option, defect)
  }
}

const isExpected = (call: Call, { expected }: Settings, exit: AnyExit): boolean => {
  if (Exit.isSuccess(exit) || Cause.hasDies(exit.cause)) return false
  const error = firstError(exit)
  return typeof expected === "function"
    ? consult(call, "expected", expected, error) === true
    : expected.includes(fieldOf(error, "_tag") as string)
}

const bySettings = (call: Call, settings: Settings, exit: AnyExit): Outcome.Outcome | undefined => {
  const custom = settings.classify
  const chosen = custom && consult(call, "classify", custom, exit)
  if (chosen !== undefined) {
    if (Outcome.all.includes(chosen)) return chosen
    reportOnce(call, "classify", new TypeError(`${format(chosen)} is not one of ${Outcome.all.join(", ")}`))
  }
  return isExpected(call, settings, exit) ? "success" : undefined
}

/** The policy's `classify` and `expected`, then those of a breaker that it shares, the protocol, and the default. */
export const classify = (call: Call, exit: AnyExit): Outcome.Outcome => {
  const { settings, sharedBreaker } = call.host
  return (
    bySettings(call, settings, exit) ??
    (sharedBreaker && bySettings(call, sharedBreaker.settings, exit)) ??
    call.options.protocol?.classify?.(exit) ??
    Outcome.ofExit(exit)
  )
}
