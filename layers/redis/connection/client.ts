// Opens a client of the package `redis`: for a cluster if the server is a node of one, and otherwise for the primary.
import { setMaxListeners } from "node:events"
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import type * as Redis from "effect/persistence/Redis"
import * as Scope from "effect/Scope"
import { describeFailure, redisError, routingKey } from "./commands.ts"
import type { Address, Endpoint } from "./url.ts"
import { Watchdog } from "./Watchdog.ts"

export interface Target extends Endpoint {
  readonly driver: typeof import("redis")
  /** In milliseconds. */
  readonly timeout: number
}

type Send = Redis.Redis["Service"]["send"]

export interface Client {
  readonly send: Send
  /** For commands that are meant to wait, such as BLPOP. */
  readonly sendWithoutTimeout: Send
  readonly subscribe: (channel: string, onMessage: (message: string) => void) => Effect.Effect<void, Redis.RedisError>
  /** The primaries of its cluster. A client of a single server has none. */
  readonly clusterNodes: ReadonlyArray<Address>
  /** Fails once the client needs replacing. Until then it reconnects by itself. */
  readonly broken: Effect.Effect<never, Redis.RedisError>
}

/** The waits before the package reopens a dropped socket. After the last, the server has probably moved. */
const reconnectMillis = [20, 100, 200]

/** How long a new cluster client waits for its sockets. A node that is down must not hold up the others. */
const warmUpMillis = 250

/** The head start that each address has on the next. A hung node then costs this much, and not a whole timeout. */
const headStartMillis = 250

/** Replies that mean that another node should be asked. */
const wrongNode = /^(READONLY|MASTERDOWN|MOVED|CLUSTERDOWN)\b|\bREADONLY You can't write/

/** What both kinds of client are made from: their options, and a way to wait for them that reports their trouble. */
const prepare = Effect.fnUntraced(function* ({ driver, login, tls, timeout }: Target) {
  const broken = yield* Deferred.make<never, Redis.RedisError>()
  const markBroken = (failure: unknown) => Deferred.doneUnsafe(broken, Effect.fail(redisError(failure)))
  // Destroying a client leaves the sockets that are still connecting, so this signal closes them.
  const signal = yield* Effect.abortSignal
  setMaxListeners(0, signal)
  const reconnectStrategy = (retries: number, cause: Error): number | false => {
    const wait = signal.aborted ? undefined : reconnectMillis[retries]
    if (wait === undefined) markBroken(cause)
    return wait ?? false
  }
  const socket = { signal, reconnectStrategy, connectTimeout: timeout, ...(tls && { ...tls, tls: true as const }) }

  const watchdog = new Watchdog(timeout)
  /** That of a command which succeeded. Making a signal costs much of a round trip. */
  let spare: AbortController | undefined

  /** An interrupted or timed-out command is withdrawn if it has not been written. Its timeout runs on regardless. */
  const request = <A>(start: (abortSignal: AbortSignal) => Promise<A>, timed = true) =>
    Effect.callback<A, Redis.RedisError>((resume) => {
      const withdrawal = spare ?? new AbortController()
      spare = undefined
      let answered = false
      const fail = (failure: unknown): void => {
        const harmless =
          failure instanceof driver.AbortError ||
          (failure instanceof driver.ErrorReply && !wrongNode.test(failure.message))
        if (!harmless) markBroken(failure)
        withdrawal.abort()
        resume(Effect.fail(redisError(failure)))
      }
      const cancel = timed ? watchdog.watch(() => fail(`no answer in ${timeout} ms`)) : constVoid
      start(withdrawal.signal).then(
        (reply) => {
          cancel()
          answered = true
          if (!withdrawal.signal.aborted) spare = withdrawal
          resume(Effect.succeed(reply))
        },
        (failure) => {
          cancel()
          fail(failure)
        }
      )
      return Effect.sync(() => answered || withdrawal.abort())
    })

  const connect = Effect.fnUntraced(function* (
    client: {
      connect(): Promise<unknown>
      destroy(): void
      on(event: "error", listener: () => void): unknown
      subscribe(channel: string, listener: (message: string) => void): Promise<void>
    },
    sendCommand: (words: Array<string>, abortSignal: AbortSignal) => Promise<unknown>
  ) {
    // Each of these errors also fails a command or reaches `reconnectStrategy`. With no listener it would be thrown.
    client.on("error", constVoid)
    yield* Effect.addFinalizer(() => Effect.ignore(Effect.try(() => client.destroy())))
    yield* request(() => client.connect())
    const sender =
      (timed: boolean): Send =>
      <A>(...words: Array<string>) =>
        request((abortSignal) => sendCommand(words, abortSignal) as Promise<A>, timed)
    return {
      send: sender(true),
      sendWithoutTimeout: sender(false),
      subscribe: (channel, onMessage) => request(() => client.subscribe(channel, onMessage)),
      clusterNodes: [],
      broken: Deferred.await(broken)
    } satisfies Client
  })
  return { options: { ...login, socket, disableOfflineQueue: true }, connect }
})

/** Version 2 of the protocol is the one that every server and proxy speaks. `request` has the only timeout. */
const protocol = { RESP: 2, commandOptions: { timeout: 0 } } as const

type Opening = Effect.Effect<Client, Redis.RedisError, Scope.Scope>

const openServer = (target: Target, address: Address): Opening =>
  Effect.flatMap(prepare(target), ({ options, connect }) => {
    const client = target.driver.createClient({ ...options, ...protocol, socket: { ...options.socket, ...address } })
    return connect(client, (words, abortSignal) => client.sendCommand(words, { abortSignal }))
  })

const openCluster: (target: Target, root: Address) => Opening = Effect.fnUntraced(function* (target, root) {
  const { options, connect } = yield* prepare(target)
  const cluster = target.driver.createCluster({
    ...protocol,
    rootNodes: [{ socket: root }],
    defaults: options,
    // Otherwise connecting fails while any node is down.
    minimizeConnections: true
  })
  const client = yield* connect(cluster, (words, abortSignal) =>
    cluster.sendCommand(routingKey(words), false, words, { abortSignal })
  )
  const warmUp = Effect.promise(() => Promise.allSettled(cluster.masters.map((node) => cluster.nodeClient(node))))
  yield* Effect.timeoutOption(warmUp, warmUpMillis)
  return { ...client, clusterNodes: cluster.masters.map(({ host, port }) => ({ host, port })) }
})

/** Unlike INFO, HELLO is open to every user. A server that lacks it is taken for a single primary. */
const identify = (server: Client): Effect.Effect<{ mode?: unknown; role?: unknown }, Redis.RedisError> =>
  server.send<Array<unknown>>("HELLO", "2").pipe(
    Effect.map((reply) => Object.fromEntries(Arr.chunksOf(reply, 2))),
    Effect.catchIf(
      (error) => describeFailure(error).startsWith("ERR"),
      () => Effect.succeed({})
    )
  )

const openAt: (target: Target, address: Address, mayFollow?: boolean) => Opening = Effect.fnUntraced(function* (
  target,
  address,
  mayFollow = true
) {
  const serverScope = yield* Scope.fork(yield* Effect.scope)
  const server = yield* Scope.provide(openServer(target, address), serverScope)
  const { mode, role } = yield* identify(server)
  const leaveFor = (other: Opening) => Effect.andThen(Scope.close(serverScope, Exit.void), other)
  if (mode === "cluster") return yield* leaveFor(openCluster(target, address))
  if (mode === "sentinel") return yield* redisError("the URL names a Sentinel, and must name a server that holds data")
  if (role !== "replica") return server
  if (!mayFollow) return yield* redisError("the server is a read-only replica, and so is the one that it follows")
  const [, host, port] = yield* server.send<[string, string, number]>("ROLE")
  return yield* leaveFor(openAt(target, { host, port }, false))
})

/**
 * The client lasts until its `close`, or else for the scope. `clusterNodes` are tried too if the URL's server does
 * not answer. A failure leaves nothing open.
 */
export const openClient = (
  target: Target,
  clusterNodes: ReadonlyArray<Address>
): Effect.Effect<Client & { readonly close: Effect.Effect<void> }, Redis.RedisError, Scope.Scope> => {
  const addresses = Arr.dedupeWith([target.address, ...clusterNodes], (a, b) => a.host === b.host && a.port === b.port)
  const tryAddress = Effect.fnUntraced(function* (address: Address, index: number) {
    if (index > 0) yield* Effect.sleep(index * headStartMillis)
    const opening = index === 0 ? openAt(target, address) : openCluster(target, address)
    const scope = yield* Scope.fork(yield* Effect.scope)
    const close = Scope.close(scope, Exit.void)
    const client = yield* Effect.onError(Scope.provide(opening, scope), () => close)
    return { ...client, close }
  })
  return Effect.raceAll(addresses.map(tryAddress))
}
