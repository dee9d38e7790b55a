import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Headers from "effect/http/Headers"
import * as Predicate from "effect/Predicate"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcClient from "effect/rpc/RpcClient"
import { RpcClientDefect, RpcClientError } from "effect/rpc/RpcClientError"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import * as RpcSchema from "effect/rpc/RpcSchema"
import * as Stream from "effect/Stream"
import * as Balancer from "../../src/Balancer.ts"
import * as Adapter from "../../src/extend/Adapter.ts"
import type { PolicyOrService } from "../../src/Policy.ts"
import * as ResilientStream from "../../src/ResilientStream.ts"
import * as WireHeaders from "../http/WireHeaders.ts"
import { RpcListener } from "./layerClient.ts"
import type { Protected, StreamOptions } from "./Protected.ts"
import { Method, RpcProtocol } from "./RpcProtocol.ts"

type AnyEffect<A = unknown> = Effect.Effect<A, unknown, unknown>
type AnyStream = Stream.Stream<unknown, unknown, unknown>
type Send = (input: unknown, options?: StreamOptions<boolean>) => AnyEffect | AnyStream
type AnyClient = Readonly<Record<string, Send | undefined>>
type AnyPolicy = PolicyOrService<unknown, unknown>

/** One method: how to reach it for each attempt, and what is known of it. */
interface Target {
  readonly method: Method
  readonly isStream: (input: unknown) => boolean
  readonly sendUnder: (policy: Adapter.Protector<unknown>) => AnyEffect<Send>
}

/** As in Effect's client. */
const defaultBufferSize = 16

/** A server that stops a handler, as at a shutdown, answers with an interruption. Our own never reaches this. */
const asFailure = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> =>
  Cause.hasInterruptsOnly(cause)
    ? Cause.fail(
        new RpcClientError({ reason: new RpcClientDefect({ message: "The call was interrupted", cause: undefined }) })
      )
    : cause

/** An answer that came with no definition shows that the method has no `Guard`, and so nothing declared. */
const learning = (sent: AnyEffect, method: Method): AnyEffect =>
  Effect.map(Effect.provideService(sent, RpcListener, method.learn), (answer) => {
    method.known = true
    return answer
  })

const withPriorityHeader = (options: StreamOptions<boolean>): StreamOptions<boolean> =>
  options.priority === undefined
    ? options
    : { ...options, headers: Headers.set(Headers.fromInput(options.headers), WireHeaders.priority, options.priority) }

const protect =
  ({ method, isStream, sendUnder }: Target, given: AnyPolicy): Send =>
  (input, written = {}) => {
    const options = withPriorityHeader(written)
    const { key, cost, priority, tenant, idleTimeout } = options
    const protocol = new RpcProtocol(method, options.idempotent)
    const call = () => {
      const idempotent = options.idempotent ?? (method.known ? method.idempotent : false)
      return { key, cost, priority, tenant, idempotent, protocol, onResult: protocol.onResult }
    }

    if (!isStream(input)) {
      const attempt = (send: Send): AnyEffect => {
        const sent = send(input, options) as AnyEffect
        return Effect.catchCause(method.known ? sent : learning(sent, method), (cause) =>
          Effect.failCause(asFailure(cause))
        )
      }
      return Effect.flatMap(Adapter.resolve(given), (policy) =>
        Adapter.run(policy, () => Effect.flatMapEager(sendUnder(policy), attempt), call())
      )
    }

    const attempt = Effect.flatMap(Adapter.resolve(given), sendUnder).pipe(
      Effect.map((send) => send(input, { ...options, asQueue: false }) as AnyStream),
      Stream.unwrap,
      Stream.provideService(RpcListener, method.learn),
      Stream.catchCause((cause) => Stream.failCause(asFailure(cause)))
    )
    const stream = Stream.suspend(() => ResilientStream.protect(attempt, given, { ...call(), idleTimeout }))
    return options.asQueue
      ? Stream.toQueue(stream, { capacity: options.streamBufferSize ?? defaultBufferSize })
      : stream
  }

const sendOf = (client: unknown, tag: string): AnyEffect<Send> => {
  const send = (client as AnyClient | undefined)?.[tag]
  return Predicate.isFunction(send)
    ? Effect.succeed(send)
    : Effect.die(
        new TypeError(`ResilientRpc: a target has no method ${tag}. Give clients, or a function from target to client`)
      )
}

const isGroup = (value: object): value is RpcGroup.RpcGroup<Rpc.AnyWithProps> =>
  Predicate.hasProperty(value, "requests") && value.requests instanceof Map

/**
 * The same methods, each a call of the policy. With a group and a balancer, each attempt goes to one of the balancer's
 * targets, which are clients, or which `clientOf` turns into clients.
 *
 * ```ts
 * const inventory = ResilientRpc.withPolicy(yield* RpcClient.make(Inventory), policy)
 * const replicas = ResilientRpc.withPolicy(Inventory, balancer, ({ client }) => client)
 * ```
 */
export const withPolicy: {
  <Rpcs extends Rpc.Any, Target, Failure, Client extends RpcClient.RpcClient<Rpcs, unknown>, Needs = never>(
    group: RpcGroup.RpcGroup<Rpcs>,
    balancer: Balancer.BalancerOrService<Target, Failure, Needs>,
    clientOf: (target: Target) => Client
  ): Protected<Client, Failure, Needs>
  <Rpcs extends Rpc.Any, Target, Failure, Client extends RpcClient.RpcClient<Rpcs, unknown>, E, R, Needs = never>(
    group: RpcGroup.RpcGroup<Rpcs>,
    balancer: Balancer.BalancerOrService<Target, Failure, Needs>,
    clientOf: (target: Target) => Effect.Effect<Client, E, R>
  ): Protected<Client, Failure | E, Needs | R>
  <Rpcs extends Rpc.Any, Client extends RpcClient.RpcClient<Rpcs, unknown>, Failure, Needs = never>(
    group: RpcGroup.RpcGroup<Rpcs>,
    balancer: Balancer.BalancerOrService<Client, Failure, Needs>
  ): Protected<Client, Failure, Needs>
  <Client extends Readonly<Record<string, (input: never) => unknown>>, Failure, Needs = never>(
    client: Client,
    policy: PolicyOrService<Failure, Needs>
  ): Protected<Client, Failure, Needs>
} = (source: object, policy: AnyPolicy, clientOf: (target: never) => unknown = identity) => {
  const sendOfTarget = (tag: string, target: unknown): AnyEffect<Send> => {
    const client = clientOf(target as never)
    return Effect.isEffect(client) ? Effect.flatMap(client, (found) => sendOf(found, tag)) : sendOf(client, tag)
  }
  const protectMethod = (tag: string, method: Method, isStream: Target["isStream"]): [string, Send] => {
    const own = sendOf(source, tag)
    const sendUnder: Target["sendUnder"] = (running) =>
      Balancer.isBalancer(running) ? Effect.flatMap(running.target, (target) => sendOfTarget(tag, target)) : own
    return [tag, protect({ method, isStream, sendUnder }, policy)]
  }
  const fromDefinition = (rpc: Rpc.AnyWithProps): [string, Send] => {
    const method = new Method()
    method.learn(rpc)
    return protectMethod(rpc._tag, method, () => RpcSchema.isStreamSchema(rpc.successSchema))
  }
  const fromClient = ([tag, send]: [string, Send]): [string, Send] => {
    let streams: boolean | undefined
    // This only builds the call, and sends nothing.
    return protectMethod(tag, new Method(), (input) => (streams ??= Stream.isStream(send(input))))
  }
  const methods = isGroup(source)
    ? [...source.requests.values()].map(fromDefinition)
    : Object.entries(source).map(fromClient)
  return Object.fromEntries(methods) as never
}
