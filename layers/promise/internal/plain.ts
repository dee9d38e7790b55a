// Effect's values, as code that knows nothing of Effect is to see them.
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Exit from "effect/Exit"
import { isResilienceError } from "../../../src/Errors.ts"
import { Adapter, Pattern } from "../../../src/extend/index.ts"
import { GuardedResponse } from "../../http/client/GuardedResponse.ts"
import type { PolicyEvent } from "../reports.ts"

const inspect = Symbol.for("nodejs.util.inspect.custom")

const hidden = (value: unknown): PropertyDescriptor => ({ value, writable: true, configurable: true })

/** What `fetch` threw, by the error that the client made of it. */
const originals = new WeakMap<object, unknown>()

export const standsFor = <A extends object>(wrapper: A, original: unknown): A => {
  originals.set(wrapper, original)
  return wrapper
}

const nativeResponse = Symbol("nativeResponse")

/** Notes what `fetch` gave on the response that was made of it. */
export const withNative = <A extends object>(response: A, native: Response): A =>
  Object.assign(response, { [nativeResponse]: native })

export const plainValue = (value: unknown): unknown =>
  value instanceof GuardedResponse && nativeResponse in value.source ? value.source[nativeResponse] : value

/** Those of our errors that ended a call which must not be retried further out. */
export const spentRetries: WeakSet<object> = new WeakSet()

/** Gives an error of ours what code without Effect looks for. Any other error is returned as it is. */
export const plainError = (error: unknown): unknown => {
  if (originals.has(error as object)) return originals.get(error as object)
  if (!isResilienceError(error) || Object.hasOwn(error, "retryAfterMs") || !Object.isExtensible(error)) return error
  // The engine gives one refusal to many calls, and frameworks and loggers write on what they catch.
  const own = Adapter.isLocalRefusal(error)
    ? Pattern.refuse(Object.assign(Object.create(Object.getPrototypeOf(error)), error)).error
    : error
  const { name, message, retryAfter } = error
  return Object.defineProperties(own, {
    retryAfterMs: { ...hidden(retryAfter && Duration.toMillis(retryAfter)), enumerable: true },
    message: hidden(message),
    stack: hidden(error.stack ?? `${name}: ${message}`),
    // Effect's own way of printing leaves the message out.
    [inspect]: hidden(undefined)
  })
}

export const errorOf = (cause: Cause.Cause<unknown>): unknown => {
  const error = plainError(Cause.squash(cause))
  if (isResilienceError(error) && Adapter.reportOf(cause)?.spent) spentRetries.add(error)
  return error
}

export const settledResult = (exit: Adapter.AnyExit): PromiseSettledResult<unknown> =>
  Exit.isSuccess(exit)
    ? { status: "fulfilled", value: plainValue(exit.value) }
    : { status: "rejected", reason: errorOf(exit.cause) }

const plainField = ([name, value]: [string, unknown]): [string, unknown] => {
  if (name === "_tag") return ["type", value]
  if (Duration.isDuration(value)) return [`${name}Ms`, Duration.toMillis(value)]
  return Exit.isExit(value) ? ["result", settledResult(value)] : [name, plainError(value)]
}

export const plainEvent = (event: Pattern.Event): PolicyEvent =>
  Object.fromEntries(Object.entries(event).map(plainField)) as PolicyEvent
