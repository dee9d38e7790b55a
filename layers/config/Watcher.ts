// Notices changes by reading the paths again. Unlike a watch on a file or its folder, that survives a rename over the
// file, Kubernetes' swap of a symbolic link further up, and mounts that send no events.
import * as Effect from "effect/Effect"
import { realDisk } from "./load.ts"
import { readTextInBackground } from "./source/documents.ts"
import type { Disk } from "./source/gather.ts"

/** The text at each path; `undefined` where there is no readable file. */
export type Contents = Map<string, string | undefined>

const areSame = (one: Contents, other: Contents): boolean =>
  one.size === other.size && [...one].every(([path, text]) => other.has(path) && other.get(path) === text)

export class Watcher {
  /** What the last load saw, whether or not it succeeded. */
  private loaded: Contents = new Map()

  /** A disk for one load, which notes what the load depends on. It serves `settled` texts without reading them again. */
  disk(settled: Contents = new Map()): Disk {
    const seen: Contents = new Map()
    this.loaded = seen
    return {
      read: (path) => {
        const text = settled.get(path)
        seen.set(path, undefined)
        return Effect.tap(text === undefined ? realDisk.read(path) : Effect.succeed(text), (text) =>
          Effect.sync(() => seen.set(path, text))
        )
      },
      exists: (path) => {
        const exists = realDisk.exists(path)
        if (!exists) seen.set(path, undefined)
        return exists
      }
    }
  }

  /** Ends when the files have changed and then stayed the same for one interval, so that a half-written one is not taken. */
  nextChange(interval: number): Effect.Effect<Contents> {
    const look = Effect.suspend(() =>
      Effect.forEach([...this.loaded.keys()], (path) =>
        readTextInBackground(path).pipe(
          Effect.orElseSucceed(() => undefined),
          Effect.map((text) => [path, text] as const)
        )
      )
    )
    return Effect.gen({ self: this }, function* () {
      let previous = this.loaded
      while (true) {
        yield* Effect.sleep(interval)
        const present: Contents = new Map(yield* look)
        if (!areSame(present, this.loaded) && areSame(present, previous)) return present
        previous = present
      }
    })
  }
}
