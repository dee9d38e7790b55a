// Every problem that the server itself reports. docs/http-errors.md lists them.
import type { Problem } from "../Problem.ts"

const problem = (status: number, code: string, title: string, retryable = true): Problem => ({
  status,
  code,
  title,
  retryable
})

export const overloaded: Problem = problem(503, "overloaded", "The service has no capacity for this request")
export const shuttingDown: Problem = problem(503, "shutting-down", "The service is shutting down")
export const interrupted: Problem = problem(503, "interrupted", "The request was stopped before it finished")
export const rateLimited: Problem = problem(429, "rate-limited", "The rate limit is spent")
export const tooCostly: Problem = problem(429, "cost-too-high", "The request costs more than the whole limit", false)
export const tooManyAtOnce: Problem = problem(429, "too-many-at-once", "Too many of your requests are in progress")
export const keyTooLong: Problem = problem(400, "caller-key-too-long", "The name of the caller is too long", false)
export const uploadStalled: Problem = problem(408, "request-timeout", "The request's body did not arrive in time")
export const bodyTooLarge: Problem = problem(413, "body-too-large", "The request's body is too large", false)
export const deadlineExceeded: Problem = problem(504, "deadline-exceeded", "The time for this request ran out")
export const dependencyUnavailable: Problem = problem(503, "dependency-unavailable", "A dependency is unavailable")
export const dependencyTimedOut: Problem = problem(504, "dependency-timed-out", "A dependency did not answer in time")
export const dependencyFailed: Problem = problem(502, "dependency-failed", "A dependency failed")
export const responseTooLarge: Problem = problem(500, "response-too-large", "The response is too large", false)
export const internal: Problem = problem(500, "internal-error", "The request failed", false)
