import * as Predicate from "effect/Predicate"

/** Looks into a platform's object or error, whose type Effect does not give. */
export const fieldOf = (value: unknown, name: string): unknown =>
  Predicate.hasProperty(value, name) ? value[name] : undefined
