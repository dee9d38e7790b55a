import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import { ReconnectsItself } from "../connection/service.ts"

type Service = Redis.Redis["Service"]

const notConnected = new Redis.RedisError({ cause: "Redis is not connected" })

const disconnected: Service = {
  send: () => Effect.fail(notConnected),
  eval: () => () => Effect.fail(notConnected),
  reserve: Effect.fail(notConnected),
  subscribe: () =>
    Effect.tap(Queue.bounded<Redis.RedisMessage, Redis.RedisError>(1), (queue) =>
      Queue.failCause(queue, Cause.fail(notConnected))
    )
}

/**
 * The user's client Layer, built when it is needed and again when it has broken. A client that is built with the
 * program would stop it from starting while Redis is down, and can take minutes to notice a dead socket.
 */
export class ClientHolder {
  /** Follows whichever client is current, and fails at once while there is none. */
  readonly redis: Service = {
    send: (command, ...args) => Effect.suspend(() => this.current.send(command, ...args)),
    eval:
      (script) =>
      (...params) =>
        Effect.suspend(() => this.current.eval(script)(...params)),
    subscribe: (channel) => Effect.suspend(() => this.current.subscribe(channel)),
    reserve: Effect.suspend(() => this.current.reserve)
  }
  private readonly client: Layer.Layer<Redis.Redis, unknown>
  private current = disconnected
  private reconnectsItself = false
  private scope: Scope.Closeable | undefined = undefined

  constructor(client: Layer.Layer<Redis.Redis, unknown>) {
    this.client = client
  }

  get isOpen(): boolean {
    return this.current !== disconnected
  }

  /** Does nothing if it is open. After a failure or an interruption, `reset` must follow. */
  readonly open: Effect.Effect<void, unknown> = Effect.suspend(() => {
    if (this.scope) return Effect.void
    this.scope = Scope.makeUnsafe()
    return Effect.map(Layer.buildWithMemoMap(this.client, Layer.makeMemoMapUnsafe(), this.scope), (built) => {
      this.current = Context.get(built, Redis.Redis)
      this.reconnectsItself = Context.get(built, ReconnectsItself)
    })
  })

  /** Has the next `open` build a new client, unless this one mends itself and may know nodes that a new one would not. */
  readonly reset: Effect.Effect<void> = Effect.suspend(() => (this.reconnectsItself ? Effect.void : this.close))

  readonly close: Effect.Effect<void> = Effect.suspend(() => {
    const { scope } = this
    this.scope = undefined
    this.current = disconnected
    return scope ? Scope.close(scope, Exit.void) : Effect.void
  }).pipe(Effect.uninterruptible)
}
