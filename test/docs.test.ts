import { existsSync, globSync, readFileSync } from "node:fs"
import { dirname, resolve } from "node:path"
import { describe, expect, it } from "vitest"
import { root, typeCheck } from "./support/typeCheck.ts"

const pages = globSync(["README.md", "docs/**/*.md"], { cwd: root }).sort()
const read = (page: string) => readFileSync(resolve(root, page), "utf8")
const lineAt = (text: string, index: number) => text.slice(0, index).split("\n").length

const fence = /^[ \t]*(`{3,})(\w*).*\n([\s\S]*?)^[ \t]*\1[ \t]*$/gm

const snippetsOf = (page: string, text: string) =>
  [...text.matchAll(fence)]
    .filter(([, , language]) => language === "ts" || language === "typescript")
    .map((match) => ({ page, fenceLine: lineAt(text, match.index), source: match[3] ?? "" }))

const typeErrors = async (snippets: ReturnType<typeof snippetsOf>) => {
  const byFile = new Map(snippets.map((snippet, index) => [`snippet${index}.ts`, snippet]))
  const diagnostics = await typeCheck(new Map([...byFile].map(([file, { source }]) => [file, source])))
  return diagnostics.map(({ file, line, message }) => {
    const snippet = byFile.get(file)
    return `${snippet ? `${snippet.page}:${snippet.fenceLine + line}` : `${file}:${line}`} ${message}`
  })
}

const withoutBlocks = (text: string) => text.replace(fence, (block) => block.replace(/[^\n]/g, ""))

/** As GitHub derives them from headings. */
const anchorsOf = (text: string) =>
  [...withoutBlocks(text).matchAll(/^#+ (.*)/gm)].map(([, heading = ""]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, "")
      .replaceAll(" ", "-")
  )

const brokenLinks = (page: string, text: string) => {
  const prose = withoutBlocks(text).replace(/`[^`\n]*`/g, "")
  return [...prose.matchAll(/\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]+))?\)/g)].flatMap((link) => {
    const [, path, anchor] = link
    const target = path ? resolve(root, dirname(page), decodeURIComponent(path)) : resolve(root, page)
    const found = existsSync(target) && (!anchor || !target.endsWith(".md") || anchorsOf(read(target)).includes(anchor))
    return found ? [] : [`${page}:${lineAt(prose, link.index)} ${link[0].slice(1)}`]
  })
}

describe("the manual", () => {
  it("has snippets that each type-check as a module of their own", { timeout: 180_000 }, async () => {
    // A planted error shows that the check can fail, and that it names the right line.
    const planted = snippetsOf("planted.md", "# Title\n\n```ts\nconst a = 1\nconst b: string = a\n```\n")
    const errors = await typeErrors([...planted, ...pages.flatMap((page) => snippetsOf(page, read(page)))])
    expect(errors.filter((error) => !error.startsWith("planted.md"))).toEqual([])
    expect(errors).toEqual([expect.stringMatching(/^planted\.md:5 TS2322/)])
  })

  it("has relative links that lead to a file, and to a heading where they name one", () => {
    expect(brokenLinks("README.md", "[a](LICENSE)\n[b](absent.md)")).toEqual(["README.md:2 (absent.md)"])
    expect(pages.flatMap((page) => brokenLinks(page, read(page)))).toEqual([])
  })
})
