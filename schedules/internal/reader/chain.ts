import * as Predicate from "effect/Predicate"
import { fieldOf, tagOf } from "./fields.ts"

/** Real chains hold up to 6 errors. The bound ends one that a getter makes up as it goes. */
const maxErrors = 16

const addTo = (chain: Array<unknown>, inner: unknown): void => {
  if (chain.length < maxErrors && Predicate.isObjectKeyword(inner) && !chain.includes(inner)) chain.push(inner)
}

/** An error and those that it wraps, outermost first. */
export const chainOf = (error: unknown): ReadonlyArray<unknown> => {
  const chain = [error]
  for (const outer of chain) {
    const reason = fieldOf(outer, "reason")
    if (tagOf(reason) !== undefined) addTo(chain, reason)
    addTo(chain, fieldOf(outer, "cause"))
    // Stripe keeps a connection's error here. Other errors keep data under the same name.
    const detail = fieldOf(outer, "detail")
    if (fieldOf(detail, "stack") !== undefined) addTo(chain, detail)
  }
  return chain
}
