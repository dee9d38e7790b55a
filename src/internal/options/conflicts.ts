// Rules that span options. They read the options as written, so that one error can list these with the wrong values.
import { defaults as backoffDefaults } from "../../../schedules/Backoff.ts"
import { readMillis } from "./durations.ts"
import { readNumber } from "./fields.ts"
import { isSection, valueAt, type Written } from "./merge.ts"
import { type Problem, problem } from "./problems.ts"

export const mainLimit = "main"

export const conflicts = (options: Written): ReadonlyArray<Problem> => {
  const found: Array<Problem> = []
  const at = (path: string): unknown => valueAt(options, path)
  const has = (path: string): boolean => at(path) !== undefined
  const refuse = (wrong: boolean, path: string, allowed: string): void => {
    if (wrong) found.push(problem(path, at(path), allowed))
  }

  const repeats = has("retry") || isSection(options.hedge)
  refuse(repeats && !has("idempotent"), "idempotent", "true or false, set in code: is a second attempt safe?")
  refuse(has("retry.schedule") && !has("retry.maxAttempts"), "retry.maxAttempts", "a whole number, beside a schedule")
  refuse(has("retry.schedule") && has("retry.backoff"), "retry.backoff", "a backoff or a schedule, not both")

  const window = "circuitBreaker.window"
  refuse(
    has(`${window}.consecutive`) && (has(`${window}.calls`) || has(`${window}.time`)),
    window,
    "consecutive alone, or calls, time or both"
  )
  const slowCall = "circuitBreaker.slowCall"
  refuse(isSection(at(slowCall)) && !has(`${slowCall}.after`), `${slowCall}.after`, "a duration: what counts as slow")

  for (const backoff of ["retry.backoff", "circuitBreaker.openFor"]) {
    const max = readMillis(at(`${backoff}.max`)) ?? Number.NaN
    const initial = readMillis(at(`${backoff}.initial`)) ?? Math.min(max, backoffDefaults.initial)
    refuse(max >= 0 && max < initial, `${backoff}.max`, "a duration no shorter than initial")
  }

  const [min, initial, max] = ["min", "initial", "max"].map((bound) => readNumber(at(`bulkhead.${bound}Limit`))) as [
    number,
    number,
    number
  ]
  refuse(max < min, "bulkhead.maxLimit", "a number no lower than minLimit")
  refuse(initial < min || initial > max, "bulkhead.initialLimit", "a number from minLimit to maxLimit")

  const also = at("rateLimit.also")
  refuse(has(`rateLimit.also.${mainLimit}`), `rateLimit.also.${mainLimit}`, "any other name")
  const rates = Object.entries(isSection(also) ? also : {}).map(([name, rate]) => [`rateLimit.also.${name}`, rate])
  for (const [path, rate] of [["rateLimit", at("rateLimit")], ...rates]) {
    if (!isSection(rate)) continue
    if (rate.limit === undefined) found.push(problem(`${path}.limit`, undefined, "a number above 0"))
    if (rate.per === undefined) found.push(problem(`${path}.per`, undefined, 'a duration, such as "1 second"'))
  }
  return found
}
