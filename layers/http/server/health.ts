// Liveness and readiness. They are answered before any guard, limit or route, so they are never shed.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Record from "effect/Record"
import { within } from "../../internal/within.ts"
import type { Lifecycle } from "./Lifecycle.ts"

export interface Dependency {
  /** The dependency is down if this returns `false`, fails, or takes longer than `checkTimeout`. */
  readonly check: Effect.Effect<unknown, unknown>
  /** Whether the service is unready while it is down. Default: `false`, which only reports `"degraded"`. */
  readonly critical?: boolean | undefined
}

export interface HealthSettings {
  readonly live: string
  readonly ready: string
  readonly dependencies: Readonly<Record<string, Dependency>>
  readonly checkTimeout: number
}

type Answer = Effect.Effect<HttpServerResponse.HttpServerResponse>

/** Anyone can ask for readiness at any rate, so an answer is reused to spare the dependencies. */
const reuseFor = "1 second"

/** An optional check cannot change the status, so it must not use up a probe's time, which is 1 s on Kubernetes. */
const optionalWait = "250 millis"

const report = (status: number, body: object): HttpServerResponse.HttpServerResponse =>
  HttpServerResponse.jsonUnsafe(body, { status, headers: { "cache-control": "no-store" } })

const isAt = (url: string, path: string): boolean =>
  url.startsWith(path) && (url.length === path.length || url[path.length] === "?")

type State = "up" | "down"

/** Gives the state of a dependency. An optional one that is still being checked is what its last slow check found. */
const makeCheck = ({ check, critical }: Dependency, checkTimeout: number): Effect.Effect<State> => {
  const run = check.pipe(
    within(checkTimeout, (timeout) => timeout),
    Effect.matchCause({
      onSuccess: (value): State => (value === false ? "down" : "up"),
      onFailure: (): State => "down"
    })
  )
  if (critical) return run
  let lastSlow: State = "down"
  return Effect.flatMap(Effect.forkDetach(run, { startImmediately: true }), (running) =>
    Effect.timeoutOrElse(Fiber.join(running), {
      duration: optionalWait,
      orElse: () =>
        Effect.sync(() => {
          running.addObserver((exit) => {
            lastSlow = Exit.isSuccess(exit) ? exit.value : "down"
          })
          return lastSlow
        })
    })
  )
}

const checkAll = ({ dependencies, checkTimeout }: HealthSettings): Answer => {
  const states = Record.map(dependencies, (dependency) => makeCheck(dependency, checkTimeout))
  return Effect.map(Effect.all(states, { concurrency: "unbounded" }), (states) => {
    const down = Object.keys(states).filter((name) => states[name] === "down")
    return down.some((name) => dependencies[name]?.critical)
      ? report(503, { status: "unready", dependencies: states })
      : report(200, { status: down.length > 0 ? "degraded" : "ready", dependencies: states })
  })
}

/** Gives the answer to a health request, and `undefined` for any other. */
export const makeHealth = (
  settings: HealthSettings,
  lifecycle: Lifecycle
): Effect.Effect<(request: HttpServerRequest) => Answer | undefined> =>
  Effect.map(Effect.cachedWithTTL(checkAll(settings), reuseFor), (checked) => {
    const live = Effect.succeed(report(200, { status: "live" }))
    const shuttingDown = Effect.succeed(report(503, { status: "shutting-down" }))
    return ({ method, url }) => {
      if (method !== "GET" && method !== "HEAD") return undefined
      if (isAt(url, settings.live)) return live
      if (isAt(url, settings.ready)) return lifecycle.phase === "Serving" ? checked : shuttingDown
      return undefined
    }
  })
