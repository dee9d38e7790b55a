// Judges Effect's own errors. Most are in unstable modules, which this entry must not load, so they are known by tag.
import type { Clues } from "./clues.ts"
import { fieldAt, fieldOf, tagOf } from "./fields.ts"
import { type Judge, type Outcome, outcomesByName, verdictOf } from "./Reading.ts"

const unbuiltRequests = outcomesByName({ ignored: "EncodeError InvalidUrlError" })

/** By the error's tag, then its reason's. A reason that is left out is judged by its status or its cause. */
const reasons: ReadonlyMap<unknown, ReadonlyMap<unknown, Outcome>> = new Map(
  Object.entries({
    SqlError: outcomesByName({
      success: "UniqueViolation ConstraintError SqlSyntaxError AuthorizationError",
      conflict: "SerializationError DeadlockError LockTimeoutError",
      transient: "StatementTimeoutError",
      fatal: "AuthenticationError"
    }),
    AiError: outcomesByName({
      success: "ContentPolicyError InvalidRequestError AuthenticationError",
      ignored: `EncodeError InvalidUrlError InvalidUserInputError UnsupportedSchemaError ToolConfigurationError
        ToolkitRequiredError InvalidToolResultError ToolResultEncodingError RequestRejectedError`,
      transient: "InvalidOutputError StructuredOutputError ToolNotFoundError ToolParameterValidationError",
      overloaded: "RateLimitError",
      exhausted: "QuotaExhaustedError",
      fatal: "InvalidResponseError"
    }),
    PlatformError: outcomesByName({
      success: "NotFound AlreadyExists PermissionDenied DirectoryNotEmpty BadResource InvalidData",
      ignored: "BadArgument",
      transient: "Busy WouldBlock TimedOut UnexpectedEof WriteZero"
    }),
    HttpClientError: unbuiltRequests,
    HttpApiClientError: outcomesByName({ ignored: "EncodeError InvalidUrlError SchemaError" }),
    RpcClientError: unbuiltRequests
  })
)

/** A reason that stands for an `HttpClientError` names that error's reason in a field. */
const reasonNameOf = (reason: unknown): unknown => {
  const tag = tagOf(reason)
  if (tag === "HttpError" || tag === "HttpApiClientError") return fieldOf(reason, "kind")
  return tag === "NetworkError" ? fieldOf(reason, "reason") : tag
}

export const judgeEffectError: Judge = ({ error, tag, reason }) => {
  // A `SchemaError` does not say whether the caller's input or the answer was wrong, so it blames nobody.
  if (tag === "SchemaError" || tag === "HttpBodyError") return verdictOf("ignored", tag)
  const byReason = reasons.get(tag)
  if (byReason === undefined) return undefined
  const name = reasonNameOf(reason ?? error)
  const outcome = byReason.get(name)
  if (outcome) return verdictOf(outcome, `${tag} ${name}`)
  const neverConnected = tag === "SqlError" && name === "ConnectionError" && fieldOf(reason, "operation") === "connect"
  return neverConnected ? verdictOf("unsent", "SqlError ConnectionError") : undefined
}

/** The `httpApiStatus` of an error's Schema class, which every `HttpApiError` has. */
export const annotatedStatusOf = ({ errorClass }: Clues): number | undefined => {
  const status = fieldAt(errorClass, "ast", "annotations", "httpApiStatus")
  return typeof status === "number" && status >= 400 ? status : undefined
}
