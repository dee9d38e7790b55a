// Attempts and decisions, as events on the span of the caller. Calls outside a sampled span pay for none of this.
import * as Clock from "effect/Clock"
import type * as Tracer from "effect/Tracer"
import type { PolicyEvent } from "../../../src/Events.ts"
import type { Adapter, Pattern } from "../../../src/extend/index.ts"
import { describe } from "./describe.ts"

/** A span holds its events until it ends, and one around a worker's loop never does. */
const maxPerSpan = 128

// The count is kept on the span: a WeakMap entry for every request costs more than the event does.
const added: unique symbol = Symbol("effect-resilience/spanEvents")
type Counted = Tracer.Span & { [added]?: number }

/** The fiber's span, if it is recorded and has room for one more event. */
export const spanOf = (fiber: Adapter.AnyFiber): Counted | undefined => {
  const span = fiber.cache.span as Counted | Tracer.ExternalSpan | undefined
  return span?._tag === "Span" && span.sampled && (span[added] ?? 0) < maxPerSpan ? span : undefined
}

export const addToSpan = (
  span: Counted,
  fiber: Adapter.AnyFiber,
  name: string,
  attributes: Record<string, unknown>
): void => {
  try {
    span[added] = (span[added] ?? 0) + 1
    span.event(name, fiber.getRef(Clock.Clock).currentTimeNanosUnsafe(), attributes)
  } catch {
    // A broken tracer must not fail the call, or stop it halfway through giving back a permit.
  }
}

export const traceEvent = (event: PolicyEvent, origin: Pattern.Origin): void => {
  const span = spanOf(origin.fiber)
  if (span === undefined) return
  const { details, error } = describe(event, origin)
  const { policy, key } = event
  const attributes = { policy, ...(key !== undefined && { key }), ...details, ...(error && { error: error.type }) }
  addToSpan(span, origin.fiber, `resilience.${event._tag}`, attributes)
}
