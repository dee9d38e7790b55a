import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { typeCheck } from "../../support/typeCheck.ts"

it("the error unions are exact, and wrong options do not compile", { timeout: 180_000 }, async () => {
  const source = readFileSync(new URL("types.ts", import.meta.url), "utf8")
  const diagnostics = await typeCheck(new Map([["types.ts", source]]))
  expect(diagnostics.map(({ file, line, message }) => `${file}:${line} ${message}`)).toEqual([])
})
