// The forms that a handler's response takes as the answer to a key.
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as ProblemDetails from "effect/http/ProblemDetails"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Problem from "../Problem.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { responseNotStored } from "./problems.ts"

type Response = HttpServerResponse.HttpServerResponse

const readJsonObject = Schema.decodeOption(Schema.fromJsonString(Schema.Record(Schema.String, Schema.Unknown)))

export const bytesOf = ({ body }: Response): Uint8Array | undefined =>
  body._tag === "Uint8Array" ? body.body : undefined

/** Stands for a response that is too large to keep: its status and `Location`, and a body that says so. */
export const summaryOf = ({ status, headers: { location } }: Response): Effect.Effect<Response> =>
  Effect.map(Problem.respond(responseNotStored(status)), (summary) =>
    asFinal(location === undefined ? summary : HttpServerResponse.setHeader(summary, "location", location))
  )

/** A stored failure is the answer to every retry, so it must not invite one. */
export const asFinal = (response: Response): Response => {
  if (response.status < 400) return response
  const final = response.pipe(
    HttpServerResponse.removeHeader("retry-after"),
    HttpServerResponse.setHeader(WireHeaders.shouldRetry, "false")
  )
  if (response.headers["content-type"] !== ProblemDetails.contentType) return final
  const problem = Option.getOrUndefined(readJsonObject(new TextDecoder().decode(bytesOf(response))))
  return problem?.retryable === true
    ? HttpServerResponse.setBody(
        final,
        HttpBody.jsonUnsafe({ ...problem, retryable: false }, ProblemDetails.contentType)
      )
    : final
}

export const asReplay: (response: Response) => Response = HttpServerResponse.setHeader("idempotent-replayed", "true")
