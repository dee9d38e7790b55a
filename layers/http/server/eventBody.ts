// The bytes of an event stream. The source is read as fast as it produces, into a bounded buffer: reading at the
// client's pace would let one slow client hold up a publisher, or grow its subscription without end.
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { disconnect } from "./disconnect.ts"
import * as Shutdown from "./Shutdown.ts"

export interface Event {
  readonly data: string
  /** Default: `message`. */
  readonly event?: string | undefined
  /** A browser that reconnects sends the last one back, as `Last-Event-ID`. */
  readonly id?: string | undefined
}

export interface Pacing {
  readonly heartbeat: number
  readonly buffer: number
  readonly maxLag: number
}

const comment = ":\n\n"

const textOf = ({ data, event = "message", id }: Event): string => Sse.encoder.write({ _tag: "Event", data, event, id })

export const eventBody = <E, R>(
  events: Stream.Stream<Event, E, R>,
  requestScope: Scope.Scope,
  { heartbeat, buffer, maxLag }: Pacing
): Stream.Stream<Uint8Array, E, R> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const writer = yield* Effect.fiber
      const waiting = yield* Queue.bounded<string, E | Cause.Done>(buffer)
      const drop = Effect.andThen(disconnect(writer, requestScope), Effect.interrupt)
      const send = (text: string): Effect.Effect<unknown> =>
        Queue.offerUnsafe(waiting, text)
          ? Effect.void
          : Effect.timeoutOrElse(Queue.offer(waiting, text), { duration: maxLag, orElse: () => drop })
      const beat = Effect.forever(Effect.andThen(Effect.sleep(heartbeat), () => send(comment)))

      // The headers leave with the first bytes, and the client's connection is not open until they arrive.
      yield* send(comment)
      yield* Stream.runForEach(events, (event) => send(textOf(event))).pipe(
        Effect.raceFirst(Effect.raceFirst(beat, Shutdown.draining)),
        Queue.into(waiting),
        Effect.forkScoped({ startImmediately: true })
      )
      return Stream.encodeText(Stream.fromQueue(waiting))
    })
  )
