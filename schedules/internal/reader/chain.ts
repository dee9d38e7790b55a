import * as Predicate from "effect/Predicate"
import { fieldOf, tagOf } from "./fields.ts"

/** Real chains hold up to 6 errors. The bound ends one that a getter makes up as it goes. */
const maxErrors = 16

const innerErrorsOf = (error: unknown): ReadonlyArray<unknown> => {
  const reason = fieldOf(error, "reason")
  const detail = fieldOf(error, "detail")
  return [
    tagOf(reason) === undefined ? undefined : reason,
    fieldOf(error, "cause"),
    // Stripe keeps a connection's error here. Other errors keep data under the same name.
    fieldOf(detail, "stack") === undefined ? undefined : detail
  ]
}

/** An error and those that it wraps, outermost first. */
export const chainOf = (error: unknown): ReadonlyArray<unknown> => {
  const chain = [error]
  for (const outer of chain) {
    for (const inner of innerErrorsOf(outer)) {
      if (chain.length < maxErrors && Predicate.isObjectKeyword(inner) && !chain.includes(inner)) chain.push(inner)
    }
  }
  return chain
}

/** The first answer that `read` gives for an error of the chain. */
export const firstIn = <A>(
  chain: ReadonlyArray<unknown>,
  read: (error: unknown, index: number) => A | undefined
): A | undefined => {
  for (let index = 0; index < chain.length; index++) {
    const found = read(chain[index], index)
    if (found !== undefined) return found
  }
  return undefined
}
