// One request to a provider, as one call of the policy.

import * as Arr from "effect/Array"
import * as AiError from "effect/ai/AiError"
import type { ProviderOptions } from "effect/ai/LanguageModel"
import type { ErrorPartEncoded, FinishPartEncoded, PartEncoded, StreamPartEncoded } from "effect/ai/Response"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { Adapter } from "../../src/extend/index.ts"
import type { Policy } from "../../src/Policy.ts"

import { limitNames } from "../../src/RateLimiter.ts"

import * as ResilientStream from "../../src/ResilientStream.ts"
import type { Settings } from "./options.ts"
import { aiError, protocolFor, toAiError } from "./protocol.ts"
import { costOf, estimateTokens, finishIn, isTokenLimit, usedTokens } from "./tokens.ts"

/** `finishOf` is given an attempt's value as its permits are returned. */
const callOptions = <A>(
  policy: Policy<unknown>,
  { estimate = estimateTokens }: Settings,
  request: ProviderOptions,
  finishOf: (value: A) => FinishPartEncoded | undefined
) => {
  const limits = limitNames(policy)
  if (!limits.some(isTokenLimit)) return protocolFor(request)
  const reserved = estimate(request)
  return {
    ...protocolFor(request),
    cost: costOf(reserved, limits),
    actualCost: (value: unknown) => costOf(usedTokens(finishOf(value as A), reserved), limits)
  }
}

export const protectRequest = <Parts extends Array<PartEncoded>, R>(
  policy: Policy<unknown>,
  settings: Settings,
  request: ProviderOptions,
  send: Effect.Effect<Parts, AiError.AiError, R>
): Effect.Effect<Parts, AiError.AiError, R> =>
  Effect.mapError(
    Adapter.run(policy, () => send, callOptions(policy, settings, request, finishIn)),
    (error) => toAiError("generateText", error)
  )

/** Providers send these at once, before the model has written anything. */
const isPreamble = (part: StreamPartEncoded): boolean =>
  part.type === "response-metadata" ||
  part.type === "text-start" ||
  part.type === "reasoning-start" ||
  (part.type === "text-delta" && part.delta === "")

/** No real preamble is as long, so what is held back has a bound. */
const maxPreamble = 32

/** A provider that has already answered 200 reports overload or an outage in the stream, by these names. */
const failureNames = /overloaded|rate_limit|server_error|api_error/

const failureIn = ({ error }: ErrorPartEncoded): AiError.AiError | undefined => {
  if (AiError.isAiError(error)) return error
  const name = ["code", "type"]
    .map((field) => (Predicate.hasProperty(error, field) ? String(error[field]) : ""))
    .find((name) => failureNames.test(name))
  return name === undefined
    ? undefined
    : aiError("streamText", new AiError.InternalProviderError({ description: name }), error)
}

/** Holds the preamble back, so that until its first token a stream can time out and be retried unseen. */
const fromFirstToken = <R>(
  parts: Stream.Stream<StreamPartEncoded, AiError.AiError, R>
): Stream.Stream<StreamPartEncoded, AiError.AiError, R> =>
  Stream.transformPull(parts, (pull) => {
    const held: Array<StreamPartEncoded> = []
    const untilToken: typeof pull = Pull.matchEffect(pull, {
      onSuccess: (chunk) => {
        const all = Arr.appendAll(held, chunk)
        const first = chunk.find((part) => !isPreamble(part))
        const failure = first?.type === "error" ? failureIn(first) : undefined
        if (failure) return Effect.fail(failure)
        if (first || all.length > maxPreamble) return release(all, pull)
        held.push(...chunk)
        return untilToken
      },
      onDone: () => (Arr.isArrayNonEmpty(held) ? release(held, Cause.done()) : Cause.done()),
      onFailure: Effect.failCause
    })
    let next = untilToken
    const release = (chunk: Arr.NonEmptyReadonlyArray<StreamPartEncoded>, rest: typeof pull): typeof pull => {
      next = rest
      return Effect.succeed(chunk)
    }
    return Effect.succeed(Effect.suspend(() => next))
  })

/** Parts that arrive together then travel as one chunk, and are timed and decoded once. */
const readAhead = { capacity: 64 }

export const protectStream = <R>(
  policy: Policy<unknown>,
  settings: Settings,
  request: ProviderOptions,
  send: Stream.Stream<StreamPartEncoded, AiError.AiError, R>
): Stream.Stream<StreamPartEncoded, AiError.AiError, R> =>
  Stream.suspend(() => {
    let finish: FinishPartEncoded | undefined
    const options = {
      ...callOptions(policy, settings, request, () => finish),
      timeout: settings.firstTokenTimeout,
      idleTimeout: settings.idleTimeout ?? Adapter.inspect(policy).settings.timeout
    }
    // Effect starts a tool when the chunk after its call arrives, so merging chunks would hold the tool up.
    const source = request.tools.length === 0 ? Stream.buffer(send, readAhead) : send
    return ResilientStream.protect(fromFirstToken(source), policy, options).pipe(
      Stream.mapArray((parts) => {
        finish = finishIn(parts) ?? finish
        return parts
      }),
      Stream.mapError((error) => toAiError("streamText", error))
    )
  })
