import { accessSync, constants, statSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import { BadRequest } from "../BadRequest.ts"

const onReportFile = (path: string, act: () => void) =>
  Effect.try({
    try: act,
    catch: (error) => new BadRequest({ message: `--html ${path} cannot be written: ${(error as Error).message}` })
  })

const statOf = (path: string) => statSync(path, { bigint: true, throwIfNoEntry: false })

/** For use before the runs, which may take minutes. Files are compared by identity, since one can have many names. */
export const checkReportFile = (path: string, inputs: ReadonlyArray<string>): Effect.Effect<void, BadRequest> =>
  onReportFile(path, () => {
    const present = statOf(path)
    if (present === undefined) return accessSync(dirname(path), constants.W_OK)
    if (present.isDirectory()) throw new Error("it is a folder")
    if (inputs.map(statOf).some((input) => input?.dev === present.dev && input.ino === present.ino)) {
      throw new Error("it would overwrite an input")
    }
    accessSync(path, constants.W_OK)
  })

export const writeReportFile = (path: string, html: string): Effect.Effect<void, BadRequest> =>
  onReportFile(path, () => writeFileSync(path, html))
