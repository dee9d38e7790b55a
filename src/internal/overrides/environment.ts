// A policy's options from the ConfigProvider: `resilience.<name>.<option>`, or RESILIENCE_<NAME>_<OPTION>.
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Str from "effect/String"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { InvalidPolicy } from "../../Errors.ts"
import { isSection, merge, type Written } from "../options/merge.ts"
import { noSuchOption, type Problem, problem } from "../options/problems.ts"
import { type Leaf, leavesAt } from "./leaves.ts"
import { ownRoot, relaxed } from "./names.ts"
import { type Shape, valuePaths } from "./shape.ts"

type Segments = ReadonlyArray<string>

/** The name that some segments stand for, where the user chooses it: one that the code has, or else a new one. */
const chosenName = (segments: Segments, code: unknown): string => {
  const written = segments.join("_")
  const known = Object.keys(isSection(code) ? code : {}).find((name) => relaxed(name) === relaxed(written))
  return known ?? (written === written.toUpperCase() ? Str.camelCase(written) : written)
}

/** The path of the option that `segments` spell, if any. A list's index is left off. */
const optionAt = (shape: Shape, segments: Segments, code: unknown): Segments | undefined => {
  if (segments.length === 0 || (shape.value && /^\d+$/.test(segments.join(".")))) return []
  for (let length = 1; length <= segments.length; length++) {
    const head = segments.slice(0, length)
    const name = shape.named
      ? chosenName(head, code)
      : [...(shape.fields?.keys() ?? [])].find((field) => relaxed(field) === relaxed(head.join("")))
    const child = shape.named ?? shape.fields?.get(name ?? "")
    const rest = child && optionAt(child, segments.slice(length), fieldOf(code, name ?? ""))
    if (name !== undefined && rest) return [name, ...rest]
  }
  return undefined
}

/** A variable that is no option of this policy and may be a mistake, but would be right for a policy of another name. */
export interface Doubt {
  readonly otherNames: ReadonlyArray<string>
  readonly message: string
}

/** RESILIENCE_RISK_SCORE_TIMEOUT lies below the policy "risk", but suits "risk-score". */
const namesSuited = (shape: Shape, name: string, path: Segments): ReadonlyArray<string> => {
  if (path.some((segment) => segment !== segment.toUpperCase())) return []
  const segments = [...name.split("_"), ...path]
  return segments.flatMap((_, start) =>
    start > 0 && optionAt(shape, segments.slice(start), {}) ? [segments.slice(0, start).join("_")] : []
  )
}

/** Whether it reads as a slip: it starts with one of this policy's options, or else it suits only a shorter name. */
const looksMistaken = (shape: Shape, path: Segments): boolean =>
  path.some((_, end) => optionAt(shape, path.slice(0, end + 1), {})) ||
  !path.some((_, start) => optionAt(shape, path.slice(start), {}))

const logDoubt = ({ message }: Doubt): Effect.Effect<void> => Effect.logWarning(message)

const firstNames = ({ fields }: Shape): ReadonlyArray<string> =>
  [...(fields ?? [])].flatMap(([name, { value }]) => (value?.json === false ? [] : name))

/** For a caller that has a list of policies: reports only the doubts that none of them clears up. */
export const unlessAmong =
  (names: ReadonlyArray<string>, report: (message: string) => unknown) =>
  ({ otherNames, message }: Doubt): Effect.Effect<void> =>
    Effect.sync(() => {
      if (!names.some((name) => otherNames.map(relaxed).includes(relaxed(name)))) report(message)
    })

/** The leaves below a prefix, with the prefix cut off. */
const leavesBelow = Effect.fnUntraced(function* (
  provider: ConfigProvider.ConfigProvider,
  shape: Shape,
  prefix: Segments
) {
  const leaves = yield* leavesAt(provider, prefix)
  if (leaves.length === 0) return []
  // A provider made with `orElse` lists the keys of its first source only, so each option is asked for as well.
  const listed = new Set(leaves.map(({ path }) => relaxed(path.join(""))))
  const spell = prefix[0] === ownRoot ? (name: string) => name : Str.configCase
  for (const path of valuePaths(shape)) {
    const asked = yield* leavesAt(provider, [...prefix, ...path.map(spell)])
    leaves.push(...asked.filter((leaf) => !listed.has(relaxed(leaf.path.join("")))))
  }
  return leaves.map((leaf): Leaf => ({ ...leaf, path: leaf.path.slice(prefix.length) }))
})

/** Whole dotted keys, as Kubernetes and `env` can set them: `resilience.risk.timeout=2s`. */
const dottedLeaves = Effect.fnUntraced(function* (provider: ConfigProvider.ConfigProvider, name: string) {
  const root = yield* provider.load([])
  const prefix = `${ownRoot}.${name}.`
  const keys = root?._tag === "Record" ? [...root.keys].filter((key) => key.startsWith(`${ownRoot}.`)) : []
  return (yield* Effect.forEach(keys, (key) => leavesAt(provider, [key])))
    .flat()
    .map((leaf) => ({ leaf, key: leaf.path.join("_") }))
    .filter(({ key }) => key.startsWith(prefix))
    .map(({ leaf, key }): Leaf => ({ ...leaf, path: key.slice(prefix.length).split(".") }))
})

const nest = (path: Segments, value: unknown): Written =>
  path.reduceRight((inner, name) => ({ [name]: inner }), value) as Written

/**
 * What the `ConfigProvider` says about a policy, as text for the options Schema to read. `code` is what the code
 * wrote, and only settles how names of the user's are spelt. Fails for a key that no policy could have.
 */
export const environmentOverrides: (
  name: string,
  shape: Shape,
  code?: Written,
  onDoubt?: typeof logDoubt
) => Effect.Effect<Written, InvalidPolicy> = Effect.fnUntraced(
  function* (name: string, shape: Shape, code: Written = {}, onDoubt: typeof logDoubt = logDoubt) {
    const provider = yield* ConfigProvider.ConfigProvider
    const upperCaseNames = new Set([relaxed(name).toUpperCase(), Str.configCase(name)])
    const prefixes = [[ownRoot, name], ...[...upperCaseNames].map((upper) => [ownRoot.toUpperCase(), upper])]
    const spellings: Array<{ prefix: Segments; leaves: Array<Leaf> }> = [
      { prefix: [ownRoot, name], leaves: yield* dottedLeaves(provider, name) }
    ]
    for (const prefix of prefixes) spellings.push({ prefix, leaves: yield* leavesBelow(provider, shape, prefix) })

    let overrides: Written = {}
    const unknown = new Map<string, Problem>()
    for (const { prefix, leaves } of spellings) {
      const lists = new Map<string, Array<string>>()
      for (const { path, value, isList } of leaves) {
        if (path.length === 0) continue
        const option = optionAt(shape, path, code)
        if (option === undefined) {
          if (value === undefined) continue
          const key = [...prefix, ...path].join(prefix[0] === ownRoot ? "." : "_")
          const otherNames = namesSuited(shape, prefix[1] as string, path)
          if (otherNames.length === 0) {
            const allowed = `${noSuchOption}; the options start with ${firstNames(shape).join(", ")}`
            unknown.set(relaxed(path.join("")), problem(key, value, allowed))
          } else if (looksMistaken(shape, path)) {
            const message = `${key} is no option of ${name}, so it takes effect only if there is a policy named ${otherNames.join(" or ")}`
            yield* onDoubt({ otherNames, message })
          }
        } else if (value !== undefined && relaxed(option.join("")) !== relaxed(path.join(""))) {
          const items = [...(lists.get(option.join(".")) ?? []), value]
          lists.set(option.join("."), items)
          overrides = merge(overrides, nest(option, items))
        } else {
          overrides = merge(overrides, nest(option, value ?? (isList ? [] : {})))
        }
      }
    }
    if (unknown.size > 0) return yield* new InvalidPolicy({ policy: name, problems: [...unknown.values()] })
    return overrides
  },
  (effect, name) =>
    Effect.catchTag(effect, "SourceError", ({ message }) => {
      const problems = [
        { option: `${ownRoot}.${name}`, value: `unreadable (${message})`, allowed: "a readable source" }
      ]
      return Effect.fail(new InvalidPolicy({ policy: name, problems }))
    })
)
