// How a provider's failures read, and how a policy's own travel where only an `AiError` can.
import * as AiError from "effect/ai/AiError"
import type { ProviderOptions } from "effect/ai/LanguageModel"
import * as Tool from "effect/ai/Tool"
import * as Context from "effect/Context"
import * as Exit from "effect/Exit"
import { format } from "effect/Formatter"
import { isResilienceError } from "../../src/Errors.ts"
import { Adapter } from "../../src/extend/index.ts"
import * as Outcome from "../../src/Outcome.ts"

export const aiError = (method: string, reason: AiError.AiErrorReason, cause: unknown): AiError.AiError =>
  AiError.make({ module: "ResilientAi", method, reason: Object.assign(reason, { cause }) })

/** A policy's error becomes the cause of an `AiError`, where fallbacks and other policies find it. */
export const toAiError = (method: string, error: unknown): AiError.AiError => {
  const refused = Adapter.isLocalRefusal(error)
  if (!refused && !isResilienceError(error)) return error as AiError.AiError
  const description = error instanceof Error && error.message ? error.message : format(error)
  const Reason = refused ? AiError.RequestRejectedError : AiError.InternalProviderError
  return aiError(method, new Reason({ description }), error)
}

/** The model wrote something unusable. The provider is well, and another would be no better. */
const modelMistakes = [
  "InvalidOutputError",
  "StructuredOutputError",
  "ToolNotFoundError",
  "ToolParameterValidationError"
]

const read: NonNullable<Adapter.Protocol["read"]> = (exit, attempt) => {
  const error = Adapter.firstError(exit)
  if (!AiError.isAiError(error)) return undefined
  const { reason } = error
  if (modelMistakes.includes(reason._tag)) return { outcome: "ignored" }
  if (reason._tag !== "RateLimitError") return undefined
  // `AiError.reasonFromHttpStatus` takes every 429 for a rate limit. The body may say that the account is empty.
  const byBody = Outcome.read(Exit.fail({ status: 429, data: reason.http?.body }))
  if (byBody.outcome === "exhausted") return { outcome: "exhausted", source: byBody.source, retryable: false }
  const now = (): number => attempt.clock.currentTimeMillisUnsafe()
  const { retryAfter, headers } = Outcome.read(exit, now)
  if (retryAfter !== undefined || headers === undefined) return undefined
  const resets = Adapter.quotasInHeaders(headers, now).flatMap(({ remaining, resetsIn }) =>
    remaining === 0 ? (resetsIn ?? []) : []
  )
  return resets.length > 0 ? { retryAfter: Math.max(...resets) } : undefined
}

/** Such a tool runs within the request, so a second request could run it again. */
const actsAtProvider = (tool: Tool.Any): boolean =>
  Tool.isProviderDefined(tool) &&
  !tool.requiresHandler &&
  !Context.get(tool.annotations, Tool.Readonly) &&
  !Context.get(tool.annotations, Tool.Idempotent)

const turnedAway = ({ started, outcome }: Adapter.Result): boolean =>
  !started || outcome === "overloaded" || outcome === "exhausted" || outcome === "unsent"

type Terms = Pick<Adapter.Options, "protocol" | "concurrent">

const ordinary: Terms = { protocol: { read } }

const withEffects: Terms = {
  protocol: { read, forbidsRetry: (result) => (turnedAway(result) ? undefined : "NotIdempotent") },
  concurrent: false
}

export const protocolFor = ({ tools }: ProviderOptions): Terms => (tools.some(actsAtProvider) ? withEffects : ordinary)
