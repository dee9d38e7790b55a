// The server's options: as users write them, and checked with their defaults filled in.
import type * as ByteSize from "effect/ByteSize"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as IpNetwork from "effect/net/IpNetwork"
import * as NetAddress from "effect/net/NetAddress"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import * as F from "../../../src/extend/Options.ts"
import * as Priority from "../../../src/Priority.ts"
import { byteSize, timeLimit } from "../../internal/options.ts"
import type { Dependency, HealthSettings } from "./health.ts"
import { makeJobs } from "./jobs.ts"
import type { ShutdownPlan } from "./Lifecycle.ts"
import type { GuardOptions } from "./overloadGuard.ts"
import { isRouteName, type RouteName, type RouteRule } from "./RouteRules.ts"
import type { WriteLimits } from "./slowClients.ts"

export interface RouteOptions {
  /** In place of the server's own. `false` suits a long upload. */
  readonly deadline?: Duration.Input | false | undefined
  /** `false` takes the route out of the server-wide guard. */
  readonly guard?: false | undefined
  /** In place of the server's own. */
  readonly maxBodySize?: ByteSize.Input | false | undefined
  /** Default: `"normal"`. */
  readonly priority?: Priority.Priority | undefined
}

export interface HealthOptions {
  /** Default: `/health/live`. */
  readonly live?: HttpRouter.PathInput | undefined
  /** Default: `/health/ready`. */
  readonly ready?: HttpRouter.PathInput | undefined
  readonly dependencies?: Readonly<Record<string, Dependency>> | undefined
  /** How long a check may run. Readiness waits this long only for critical ones. Default: 1 s. */
  readonly checkTimeout?: Duration.Input | undefined
}

export interface ShutdownOptions {
  /** How long to go on serving while unready, for the balancer to notice. Default: 5 s, or 0 under `TestClock`. */
  readonly pause?: Duration.Input | undefined
  /** How long requests and then jobs have to finish, together. Default: 20 s, or 0 under `TestClock`. */
  readonly grace?: Duration.Input | undefined
  /** Runs after the last request, while every policy and client is still open. Default: drains every `WorkQueue`. */
  readonly jobs?: Effect.Effect<unknown, unknown> | undefined
}

export interface Options {
  /** The longest a handler may take. A caller's budget can only shorten it. Default: 30 s. */
  readonly deadline?: Duration.Input | false | undefined
  /** Default: 1,000 requests at once, under the name `server`. */
  readonly guard?: GuardOptions | false | undefined
  /** Exceptions, by method and path as the router writes them: `"POST /exports"`, `"* /files/*"`. Each must exist. */
  readonly routes?: { readonly [Name in RouteName]?: RouteOptions } | undefined
  /** A request's priority, in place of its route's. It holds in the guard, and for the calls that the handler makes. */
  readonly priority?: ((request: HttpServerRequest) => Priority.Priority | undefined) | undefined
  /** Who a request is for. Tenants that wait share permits fairly, in the guard and in the handler's own calls. */
  readonly tenant?: ((request: HttpServerRequest) => string | undefined) | undefined
  /** Addresses or networks whose `X-Forwarded-For` is believed. Default: none. */
  readonly trustedProxies?: ReadonlyArray<string> | undefined
  /** The most of a request that a handler may read whole, past which it is 413. Streams are free. Default: 4 MiB. */
  readonly maxBodySize?: ByteSize.Input | false | undefined
  /** The most that one address may have in memory, over all its bodies that are read whole. Then 429. Default: 256 MiB. */
  readonly maxBufferedPerAddress?: ByteSize.Input | false | undefined
  /** The most connections with no request in progress that one address may keep. The rest are closed. Default: 2,000. */
  readonly maxIdlePerAddress?: number | undefined
  /** A client that sends no more of a body for this long, while a handler waits for it, gets 408. Default: 30 s. */
  readonly readIdleTimeout?: Duration.Input | false | undefined
  /** A client that takes no more of a response for this long is disconnected. Default: 30 s. */
  readonly writeIdleTimeout?: Duration.Input | false | undefined
  /** Such as `"10 MiB"`. Default: no limit. */
  readonly maxResponseSize?: ByteSize.Input | undefined
  /** `false` leaves the health routes out. */
  readonly health?: HealthOptions | false | undefined
}

export interface Settings {
  readonly deadline: number
  readonly routes: Readonly<Record<string, RouteRule>>
  readonly trustedProxies: ReadonlyArray<IpNetwork.IpNetwork>
  readonly maxBodySize: number
  readonly maxBufferedPerAddress: number
  readonly maxIdlePerAddress: number
  readonly readIdleTimeout: number
  readonly writes: WriteLimits
  readonly health: HealthSettings | undefined
}

const optional = Schema.optional
const Struct = Schema.Struct

const sizeLimit = F.field('a size above 0, such as "2 MiB", or false', false, (input) =>
  input === false ? Number.POSITIVE_INFINITY : Option.getOrUndefined(Schema.decodeUnknownOption(byteSize)(input))
)

/** Ample for JSON. */
const defaultMaxBodySize = 4 * 1024 * 1024

/** 64 bodies of the largest size at once, which a small container can still hold. */
const defaultMaxBuffered = 64 * defaultMaxBodySize

/** Twice the guard's limit, so that a proxy which can fill the guard never has its pool cut. */
const defaultMaxIdle = 2_000

const path = F.field("a path that starts with /", false, (input) =>
  Predicate.isString(input) && input.startsWith("/") ? input : undefined
)

const effect = F.field("an Effect", false, (input) =>
  Effect.isEffect(input) ? (input as Effect.Effect<unknown, unknown>) : undefined
)

const network = F.field('an address or a network, such as "10.0.0.0/8"', false, (input) => {
  if (!Predicate.isString(input)) return undefined
  const single = () =>
    Result.map(NetAddress.ipFromString(input), (ip) => IpNetwork.makeUnsafe(ip, NetAddress.width(ip)))
  return Result.getOrUndefined(Result.orElse(IpNetwork.fromString(input), single))
})

const onlyFalse = F.field("false", false, (input) => (input === false ? false : undefined))

const Routes = Schema.Record(
  Schema.String,
  Struct({
    deadline: optional(timeLimit),
    guard: optional(onlyFalse),
    maxBodySize: optional(sizeLimit),
    priority: optional(F.oneOf(Priority.all))
  })
).check(Schema.makeFilter((routes) => Object.keys(routes).every(isRouteName) || 'names such as "POST /exports"'))

const Server = Struct({
  deadline: optional(timeLimit),
  guard: optional(F.field("a section of options", false, (input) => (F.isSection(input) ? input : undefined))),
  routes: optional(Routes),
  priority: optional(F.callback("a function of the request")),
  tenant: optional(F.callback("a function of the request")),
  trustedProxies: optional(Schema.Array(network)),
  maxBodySize: optional(sizeLimit),
  maxBufferedPerAddress: optional(sizeLimit),
  maxIdlePerAddress: optional(F.whole(1)),
  readIdleTimeout: optional(timeLimit),
  writeIdleTimeout: optional(timeLimit),
  maxResponseSize: optional(byteSize),
  health: optional(
    Struct({
      live: optional(path),
      ready: optional(path),
      dependencies: optional(Schema.Record(Schema.String, Struct({ check: effect, critical: optional(F.flag) }))),
      checkTimeout: optional(F.duration("above 0", "finite"))
    })
  )
})

const wait = F.duration("of 0 or more", "finite")

const Shutdown = Struct({ shutdown: Struct({ pause: optional(wait), grace: optional(wait), jobs: optional(effect) }) })

const check = <A>(schema: F.Field<A>, written: F.Written): Effect.Effect<A, InvalidPolicy> =>
  Effect.fromResult(F.checkOptions("server", schema, written))

const unlessOff = <A>(section: A | false): A | undefined => (section === false ? undefined : section)

export const settingsOf = (options: Options): Effect.Effect<Settings, InvalidPolicy> =>
  Effect.map(
    check(Server, { ...options, guard: unlessOff(options.guard), health: unlessOff(options.health) }),
    ({
      deadline = 30_000,
      routes = {},
      trustedProxies = [],
      maxBodySize = defaultMaxBodySize,
      maxBufferedPerAddress = defaultMaxBuffered,
      maxIdlePerAddress = defaultMaxIdle,
      readIdleTimeout = 30_000,
      writeIdleTimeout = 30_000,
      maxResponseSize,
      health: { live = "/health/live", ready = "/health/ready", dependencies = {}, checkTimeout = 1_000 } = {}
    }) => ({
      deadline,
      routes,
      trustedProxies,
      maxBodySize,
      maxBufferedPerAddress,
      maxIdlePerAddress,
      readIdleTimeout,
      writes: { idleMillis: writeIdleTimeout, maxBytes: maxResponseSize ?? Number.POSITIVE_INFINITY },
      health: options.health === false ? undefined : { live, ready, dependencies, checkTimeout }
    })
  )

export const planOf: (options?: ShutdownOptions) => Effect.Effect<ShutdownPlan, InvalidPolicy, Scope.Scope> =
  Effect.fnUntraced(function* (options = {}) {
    const { shutdown } = yield* check(Shutdown, { shutdown: options })
    // Nobody moves a TestClock once the test has ended and its Layers close, so any wait would be for ever.
    const onTestClock = Predicate.hasProperty(yield* Clock.Clock, "adjust")
    return {
      pauseMillis: shutdown.pause ?? (onTestClock ? 0 : 5_000),
      graceMillis: shutdown.grace ?? (onTestClock ? 0 : 20_000),
      jobs: yield* makeJobs(shutdown.jobs)
    }
  })

const EveryRouteNamed = Struct({
  routes: Schema.Record(
    Schema.String,
    F.field("the name of a route", false, () => undefined)
  )
})

/** A misspelt name would leave its route without the deadline or priority that was meant for it. */
export const rejectUnused = (names: ReadonlyArray<string>): Effect.Effect<unknown, InvalidPolicy> =>
  check(EveryRouteNamed, { routes: Object.fromEntries(names.map((name) => [name, name])) })
