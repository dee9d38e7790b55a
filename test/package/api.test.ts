import { join } from "node:path"
import { API, SymbolFlags, type Symbol as TsSymbol } from "typescript/async"
import { expect, it, onTestFinished } from "vitest"
import { entries, root } from "../../scripts/manifest.ts"

const kindOf = ({ flags }: TsSymbol) => {
  if (flags & SymbolFlags.ValueModule) return "namespace"
  if (flags & SymbolFlags.Class) return "class"
  return [flags & SymbolFlags.Value && "value", flags & SymbolFlags.Type && "type"].filter(Boolean).join(" and ")
}

// After a change that is meant: npx vitest run test/package/api.test.ts --update
it("has the public API that api.txt lists", { timeout: 180_000 }, async () => {
  const api = new API({ cwd: root })
  onTestFinished(() => api.close())
  const config = join(root, "tsconfig.build.json")
  const project = (await api.createSnapshot({ openProjects: [config] })).getConfiguredProject(config)
  if (project === undefined) throw new Error(`${config} did not load`)
  const { checker, program } = project

  const list = async (module: TsSymbol, indent: string): Promise<Array<string>> => {
    const lines: Array<string> = []
    const exported = [...(await checker.getExportsOfModule(module))].sort((a, b) => (a.name < b.name ? -1 : 1))
    for (const symbol of exported) {
      const target = symbol.flags & SymbolFlags.Alias ? await checker.getAliasedSymbol(symbol) : symbol
      lines.push(`${indent}${symbol.name}: ${kindOf(target)}`)
      if (kindOf(target) === "namespace") lines.push(...(await list(target, `${indent}  `)))
    }
    return lines
  }

  const sections: Array<string> = []
  for (const { specifier, source } of entries) {
    const file = await program.getSourceFile(source)
    const module = file && (await checker.getSymbolAtLocation(file))
    if (module === undefined) throw new Error(`${source} is not a module`)
    sections.push([specifier, ...(await list(module, "  ")), ""].join("\n"))
  }
  await expect(sections.join("\n")).toMatchFileSnapshot("api.txt")
})
