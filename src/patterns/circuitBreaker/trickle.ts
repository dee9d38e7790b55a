// A breaker with a `trickle` goes on sending a few calls while it is open, and believes any that succeeds.
import type { Result } from "../../extend/Pattern.ts"
import type { Circuit } from "./Circuit.ts"
import { isSlow, isTripped } from "./machine.ts"
import type { BreakerSettings } from "./options.ts"

/** For a call that the circuit does not admit: whether it is one of the share which goes through all the same. */
export const letsThrough = (circuit: Circuit, { trickle }: BreakerSettings): boolean => {
  if (!isTripped(circuit.state)) return false
  circuit.trickled = (circuit.trickled % 1) + trickle
  return circuit.trickled >= 1
}

/** A prompt success shows that the dependency is up, whichever state admitted the call. */
export const noteSuccess = (circuit: Circuit, settings: BreakerSettings, result: Result): void => {
  if (settings.trickle === 0 || isSlow(settings, result.elapsed)) return
  circuit.succeededAt = result.call.now()
  if (isTripped(circuit.state)) circuit.enter("Closed", "ProbesPassed", result)
}

/**
 * Whether a call has succeeded since this failed one was sent, where only the failure of every call opens the breaker.
 * Timeouts come back together, after the answers to the same burst, and would read as an outage.
 */
export const isOverruled = (circuit: Circuit, { trickle, failureRate }: BreakerSettings, { call }: Result): boolean =>
  trickle > 0 && failureRate === 1 && circuit.state._tag === "Closed" && call.startedAt < circuit.succeededAt
