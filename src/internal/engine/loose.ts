import type * as Fiber from "effect/Fiber"
import type { PolicyEvent } from "../../Events.ts"
import { CurrentRegistry } from "./Registry.ts"

/** Reports an event of a pattern that has no instance to report through. */
export const emitLoose = (event: PolicyEvent, fiber: Fiber.Fiber<unknown, unknown>): void =>
  fiber.getRef(CurrentRegistry)?.looseEvents.emit(event, { fiber, context: fiber.context })
