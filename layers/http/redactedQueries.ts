import * as Context from "effect/Context"
import { CurrentRedactedNames } from "effect/http/UrlParams"

const effectDefault = Context.get(Context.empty(), CurrentRedactedNames)
const everyName = [/^/]

/**
 * A context in which Effect leaves every query value out of its spans and errors, unless the program has given a list of
 * its own. Effect's default list has only a few names of signatures, and neither `key` nor `token`.
 */
export const redactQueries = <R>(context: Context.Context<R>): Context.Context<R> =>
  Context.get(context, CurrentRedactedNames) === effectDefault
    ? Context.add(context, CurrentRedactedNames, everyName)
    : context
