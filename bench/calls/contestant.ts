import { Context, Effect, Layer, Scope } from "effect"

/** Makes `calls` calls, `inFlight` at a time. */
export type Workload = (calls: number, inFlight: number) => Promise<void>

/** One library's way of doing a row's work, and the same call with no protection, in that library's own style. */
export interface Contestant {
  readonly bare: Workload
  readonly guarded: Workload
}

export type Setup = () => Promise<Contestant>

/** The dependency: it really suspends, and costs almost nothing else. */
export const dependency = (): Promise<number> => Promise.resolve(1)

export const call: Effect.Effect<number> = Effect.promise(dependency)

const workers = async (inFlight: number, work: () => Promise<unknown>): Promise<void> => {
  await Promise.all(Array.from({ length: inFlight }, work))
}

const promiseLoop =
  (once: () => Promise<unknown>): Workload =>
  (calls, inFlight) =>
    workers(inFlight, async () => {
      for (let made = 0; made < calls / inFlight; made++) await once()
    })

export const withPromises = (once: () => Promise<unknown>): Contestant => ({
  bare: promiseLoop(dependency),
  guarded: promiseLoop(once)
})

export type Guard<R> = () => Effect.Effect<unknown, unknown, R>

/** `build` gives a function that is called anew for every call, as in a request handler. Its scope is never closed. */
export const withEffect =
  <R = never>(
    build: Effect.Effect<Guard<R>, unknown, Scope.Scope | NoInfer<R>>,
    layer?: Layer.Layer<R, unknown>
  ): Setup =>
  () =>
    Effect.runPromise(
      Effect.gen(function* () {
        const context = layer ? yield* Layer.build(layer) : (Context.empty() as Context.Context<R>)
        const guard = yield* Effect.provide(build, context)
        const loop =
          (once: Guard<R>): Workload =>
          (calls, inFlight) =>
            workers(inFlight, () => {
              let made = 0
              const all = Effect.whileLoop({ while: () => made++ < calls / inFlight, body: once, step: () => {} })
              return Effect.runPromiseWith(context)(all)
            })
        return { bare: loop(() => call), guarded: loop(guard) }
      }).pipe(Scope.provide(Scope.makeUnsafe()))
    )
