import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

export interface TemporaryFile {
  readonly append: (bytes: Uint8Array) => Effect.Effect<void, Error>
  /** All that has been appended. */
  readonly stream: Stream.Stream<Uint8Array, unknown>
}

/** A file that lasts as long as the scope. It is unlinked at once, so that not even a crash leaves it behind. */
export const makeTemporaryFile: Effect.Effect<TemporaryFile, Error, Scope.Scope> = Effect.gen(function* () {
  // An import would keep this entry, which has the HTTP client too, out of browsers.
  const fs = process.getBuiltinModule("node:fs/promises")
  const path = `${process.getBuiltinModule("node:os").tmpdir()}/effect-resilience-${crypto.randomUUID()}`
  const file = yield* Effect.acquireRelease(
    Effect.tryPromise(() => fs.open(path, "wx+", 0o600)).pipe(
      Effect.tap(Effect.ignore(Effect.tryPromise(() => fs.unlink(path))))
    ),
    (file) => Effect.promise(() => file.close())
  )
  return {
    append: (bytes) => Effect.tryPromise(() => file.appendFile(bytes)),
    stream: Stream.suspend(() =>
      Stream.fromAsyncIterable<Uint8Array, unknown>(
        file.createReadStream({ start: 0, autoClose: false }),
        (error) => error
      )
    )
  }
})
