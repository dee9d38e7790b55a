import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export type Progress = (share: number, doing: string) => Effect.Effect<void>

const clearLine = "\r\x1b[2K"

/** On a terminal, one line that is redrawn and then removed. In a log, a line for each tenth of the work. */
export const makeProgress = (
  out: Pick<NodeJS.WriteStream, "isTTY" | "write">
): Effect.Effect<Progress, never, Scope.Scope> => {
  const percentPerLine = out.isTTY ? 1 : 10
  const start = Effect.sync((): Progress => {
    let shown = -1
    return (share, doing) =>
      Effect.sync(() => {
        const percent = Math.floor((share * 100) / percentPerLine) * percentPerLine
        if (percent === shown) return
        shown = percent
        // A line that wrapped could not be cleared.
        const line = `Simulating ${String(percent).padStart(3)}%  ${doing.slice(0, 60)}`
        out.write(out.isTTY ? `${clearLine}${line}` : `${line}\n`)
      })
  })
  return Effect.acquireRelease(start, () => Effect.sync(() => out.isTTY && out.write(clearLine)))
}
