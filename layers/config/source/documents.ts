// From a path to parsed documents of a bounded size.
import { closeSync, createReadStream, openSync, readSync } from "node:fs"
import { extname } from "node:path"
import { buffer } from "node:stream/consumers"
import type { UnknownError } from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Jsonc from "effect/encoding/Jsonc"
import * as Yaml from "effect/encoding/Yaml"
import * as Result from "effect/Result"
import { Properties } from "properties-file/parser"
import { shown, unusable } from "../Findings.ts"
import type { InvalidPolicyFile } from "../InvalidPolicyFile.ts"

const limits = {
  bytes: 1024 * 1024,
  documents: 100,
  values: 100_000,
  keyCharacters: 8_000_000,
  textCharacters: 2_000_000,
  depth: 64
} as const

const messageOf = (error: unknown): string => shown(error instanceof Error ? error.message : String(error))

const isProperties = (path: string): boolean => extname(path).toLowerCase() === ".properties"

/** `read` stops one byte past the limit, so that the size of what the path names does not matter. */
const textOf = (path: string, read: Effect.Effect<Buffer, UnknownError>): Effect.Effect<string, InvalidPolicyFile> =>
  read.pipe(
    Effect.mapError(({ cause }) => unusable(path, `cannot be read: ${messageOf(cause)}`)),
    Effect.filterOrFail(
      (bytes) => bytes.length <= limits.bytes,
      () => unusable(path, "is larger than the limit of 1 MiB")
    ),
    // Java reads properties as ISO-8859-1, in which the mark that Windows editors put first is three letters.
    Effect.map((bytes) =>
      isProperties(path) ? bytes.toString("latin1").replace(/^ï»¿/, "") : new TextDecoder().decode(bytes)
    ),
    Effect.filterOrFail(
      (text) => !text.includes("\0"),
      () => unusable(path, "holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    )
  )

const readBytes = (path: string): Buffer => {
  const [file, bytes] = [openSync(path, "r"), Buffer.allocUnsafe(limits.bytes + 1)]
  try {
    for (let size = 0; ; ) {
      const added = readSync(file, bytes, size, bytes.length - size, null)
      size += added
      if (added === 0 || size === bytes.length) return bytes.subarray(0, size)
    }
  } finally {
    closeSync(file)
  }
}

/** Without yielding, so that a file is in force before any Layer beside it has done I/O and gone on to make a call. */
export const readText = (path: string): Effect.Effect<string, InvalidPolicyFile> =>
  textOf(
    path,
    Effect.try(() => readBytes(path))
  )

/** For a running program, which a slow mount must not stall. */
export const readTextInBackground = (path: string): Effect.Effect<string, InvalidPolicyFile> =>
  textOf(
    path,
    Effect.tryPromise((signal) => buffer(createReadStream(path, { end: limits.bytes, signal })))
  )

const parseProperties = (text: string): Array<unknown> => {
  const documents: Array<Map<string, string>> = [new Map()]
  for (const node of new Properties(text).nodes) {
    if (node.type === "property") documents.at(-1)?.set(node.key, node.value)
    if (node.type === "comment" && /^[#!]---\s*$/.test(node.rawLine)) documents.push(new Map())
  }
  return documents.map(Object.fromEntries)
}

// Spring reads YAML 1.1, where 010 is 8, and this parser 1.2, where it is 10. Spelt 0_10, which means the same in 1.1,
// it stays text, and each format's reader decides.
const markOctals = (text: string): string => text.replace(/(:[ \t]+0)([0-7]+)(?=[ \t]*(?:[#,}]|$))/gm, "$1_$2")

export const markedOctal: RegExp = /^0_[0-7]+$/

/** What pasting from a web page leaves behind. The parser's own message would not say so. */
const pasteMarks: ReadonlyArray<readonly [RegExp, string]> = [
  [/^```/, "is a Markdown code fence; remove it"],
  [/:\u00a0/, "has a no-break space after its colon; type a plain space"]
]

/** The first line with a bare placeholder inside `{ }` or `[ ]`, where YAML takes its braces for its own, or else 0. */
const lineWithBarePlaceholder = (lines: ReadonlyArray<string>): number => {
  const open: Array<string> = []
  for (const [index, line] of lines.entries()) {
    for (const [token] of line.matchAll(/"[^"]*"?|'[^']*'?|(?:^|\s)#.*|\$?\{|[[\]}]/g)) {
      if (token === "${" && (open[0] === "{" || open[0] === "[")) return index + 1
      if (token === "${" || token === "{" || token === "[") open.push(token)
      if (token === "}" || token === "]") open.pop()
    }
  }
  return 0
}

const parseYaml = (text: string): Array<unknown> => {
  const lines = text.split("\n")
  const lineWith = (mark: RegExp): number => lines.findIndex((line) => mark.test(line)) + 1
  // This is valid YAML, in which the line is not indented at all, so its settings would be lost without a word.
  const indented = lineWith(/^ *\u00a0\s*[\w.-]+:/)
  if (indented > 0) throw new Error(`line ${indented} is indented with no-break spaces; type plain ones`)
  return Result.getOrThrowWith(Yaml.parseAll(markOctals(text)), ({ message }) => {
    const hints = pasteMarks.flatMap(([mark, hint]) => (lineWith(mark) > 0 ? [`line ${lineWith(mark)} ${hint}`] : []))
    const bare = lineWithBarePlaceholder(lines)
    if (bare > 0)
      hints.push(`line ${bare} has a placeholder inside { } or [ ]; quote the value, as in "\${NAME:default}"`)
    return new Error([`is not valid YAML: ${message}`, ...hints].join("; "))
  })
}

const parse = (path: string, text: string): Array<unknown> => {
  if (isProperties(path)) return parseProperties(text)
  if (/^\.jsonc?$/i.test(extname(path))) return [Result.getOrThrow(Jsonc.parse(text, { allowTrailingComma: true }))]
  return parseYaml(text)
}

/** Aliases share their nodes, so a small file can stand for a huge tree. This visits no more than the limits allow. */
const refuseExcess = (documents: ReadonlyArray<unknown>): void => {
  if (documents.length > limits.documents) throw new Error(`has more than the limit of ${limits.documents} documents`)
  let values = 0
  let keyCharacters = 0
  let textCharacters = 0
  const visit = (node: unknown, depth: number, keyLength: number): void => {
    keyCharacters += keyLength
    if (typeof node === "string") textCharacters += node.length
    if (textCharacters > limits.textCharacters)
      throw new Error("expands, with its aliases, past the limit of 2 million characters")
    if (depth > limits.depth) throw new Error(`is nested deeper than the limit of ${limits.depth} levels`)
    if (++values > limits.values) throw new Error("expands, with its aliases, past the limit of 100,000 values")
    if (keyCharacters > limits.keyCharacters) throw new Error("expands past the limit of 8 million characters of keys")
    if (typeof node !== "object" || node === null) return
    for (const [key, child] of Object.entries(node)) visit(child, depth + 1, keyLength + key.length)
  }
  for (const document of documents) visit(document, 0, 0)
}

export const parseDocuments = (path: string, text: string): Effect.Effect<ReadonlyArray<unknown>, InvalidPolicyFile> =>
  Effect.try({
    try: () => {
      const documents = parse(path, text)
      refuseExcess(documents)
      return documents
    },
    catch: (error) => unusable(path, messageOf(error))
  })

/** The documents of a `.properties`, `.json` or (with any other extension) YAML file. */
export const readDocuments = (path: string): Effect.Effect<ReadonlyArray<unknown>, InvalidPolicyFile> =>
  Effect.flatMap(readText(path), (text) => parseDocuments(path, text))
