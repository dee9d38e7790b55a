/** Server-sent events that one slow or silent reader cannot make costly. */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Bulkhead from "../../../src/Bulkhead.ts"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import * as F from "../../../src/extend/Options.ts"
import { CallerShares } from "../../internal/CallerShares.ts"
import { readOptions, span } from "../../internal/options.ts"
import { keepingKey } from "../idempotency/allowRetry.ts"
import { Admission } from "./Admission.ts"
import { Exchange } from "./Exchange.ts"
import { type Event, eventBody } from "./eventBody.ts"

export type { Event }

export interface Options {
  /** Names its cap in metrics and configuration. Default: `events`. */
  readonly name?: string | undefined
  /** Further connections are asked to come back later. Default: 1,000. */
  readonly maxConnections?: number | undefined
  /** How many more are open to other addresses, while one address holds most. Default: a tenth, rounded up. */
  readonly reserve?: number | undefined
  /** How often a comment is sent, which keeps proxies from closing a quiet connection. Default: 15 s. */
  readonly heartbeat?: Duration.Input | undefined
  /** How many events may wait for one reader. Default: 256. */
  readonly buffer?: number | undefined
  /** How long a reader whose buffer is full may hold the events up before it is dropped. Default: 1 s. */
  readonly maxLag?: Duration.Input | undefined
}

export interface EventStream {
  /** The response that sends these events, or a refusal if there are too many connections. It ends at shutdown. */
  readonly respond: <E, R>(
    events: Stream.Stream<Event, E, R>
  ) => Effect.Effect<HttpServerResponse.HttpServerResponse, never, R | Scope.Scope>
}

const fields = { maxConnections: F.whole(1), reserve: F.whole(0), heartbeat: span, buffer: F.whole(1), maxLag: span }

const responseOptions = {
  contentType: "text/event-stream",
  // Caches, compressors and nginx would each hold events back.
  headers: { "cache-control": "no-cache, no-transform", "x-accel-buffering": "no" }
}

/**
 * Connections that share one cap. They do not count against the server-wide guard, and outlast its deadline.
 *
 * @example
 * const events = yield* EventStream.make({ maxConnections: 500 })
 * yield* router.add("GET", "/events", events.respond(Stream.fromPubSub(changes)))
 */
export const make: (options?: Options) => Effect.Effect<EventStream, InvalidPolicy, Scope.Scope> = Effect.fnUntraced(
  function* ({ name = "events", ...options }: Options = {}) {
    const { maxConnections = 1_000, reserve, ...pacing } = yield* readOptions(name, options, fields)
    const bulkhead = yield* Bulkhead.make({ name, maxConcurrent: maxConnections })
    const shares = yield* CallerShares.make(bulkhead, reserve)

    const open = Effect.fnUntraced(function* <E, R>(events: Stream.Stream<Event, E, R>) {
      const context = yield* Effect.context<R>()
      yield* Exchange.of(context as Context.Context<never>)?.leaveGuard() ?? Effect.void
      const body = eventBody(events, yield* Effect.scope, { heartbeat: 15_000, buffer: 256, maxLag: 1_000, ...pacing })
      return HttpServerResponse.stream(Stream.provideContext(body, context), responseOptions)
    })

    return {
      respond: (events) =>
        // The handler may have written something before it responds.
        keepingKey(open(events), (opening) =>
          Effect.flatMap(Admission.untilSent(), (admission) => admission.runShared(shares, () => opening))
        )
    } satisfies EventStream
  }
)
