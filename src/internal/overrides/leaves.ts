import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"

export interface Leaf {
  /** Environment variables come apart at every underscore, so one option's name may take several segments. */
  readonly path: ReadonlyArray<string>
  /** `undefined` for a section or a list with nothing in it. */
  readonly value: string | undefined
  readonly isList: boolean
}

const maxDepth = 24
const maxListLength = 1_000

const childrenOf = (node: ConfigProvider.Node): ReadonlyArray<string | number> => {
  if (node._tag === "Value") return []
  if (node._tag === "Record") return [...node.keys]
  return Array.from({ length: node.length }, (_, index) => index)
}

/** Every value that a provider holds at or below `path`. */
export const leavesAt: (
  provider: ConfigProvider.ConfigProvider,
  path: ConfigProvider.Path
) => Effect.Effect<Array<Leaf>, ConfigProvider.SourceError> = Effect.fnUntraced(function* (provider, path) {
  const node = yield* provider.load(path)
  if (node === undefined) return []
  if (node._tag === "Array" && node.length > maxListLength) {
    // Numbered keys look like a list with gaps, which can only be searched index by index.
    const message = `a key under ${path.join("_")} is a number past ${maxListLength - 1}; set it in a file`
    return yield* new ConfigProvider.SourceError({ message })
  }
  const children = path.length < maxDepth ? childrenOf(node) : []
  const leaves = (yield* Effect.forEach(children, (child) => leavesAt(provider, [...path, child]))).flat()
  if (node.value === undefined && children.length > 0) return leaves
  return [{ path: path.map(String), value: node.value, isList: node._tag === "Array" }, ...leaves]
})
