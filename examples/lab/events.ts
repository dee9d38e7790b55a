import { Effect, Stream } from "effect"
import { HttpRouter } from "effect/http"
import { EventStream } from "effect-resilience/layers/http"
import { RiskPolicy } from "./Risk.ts"

/** The state of the risk service's breaker: now, and at each change. */
export const EventRoutes = HttpRouter.use(
  Effect.fn(function* (router) {
    const { circuitBreaker } = yield* RiskPolicy
    const connections = yield* EventStream.make({ maxConnections: 100, heartbeat: "5 seconds" })
    const states = Stream.concat(
      Stream.fromEffect(circuitBreaker.state),
      Stream.map(circuitBreaker.transitions, ({ to }) => to)
    )
    const events = Stream.map(states, (state) => ({ event: "risk", data: JSON.stringify({ breaker: state }) }))
    yield* router.add("GET", "/events", connections.respond(events))
  })
)
