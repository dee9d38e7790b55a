import type { Shape } from "../../layers/config/catalog.ts"
import { merge, type Settings } from "../../layers/config/internals.ts"
import { isSection, type Written } from "../../src/extend/Options.ts"

/** The settings that bear an option's name. A pattern may keep some in a group of its own, as `adaptive.minLimit`. */
const settingsIn = ({ fields }: Shape, settings: Written): Written => {
  const groups = Object.entries(settings).flatMap(([name, value]) =>
    isSection(value) && !fields?.has(name) ? value : []
  )
  const all: Written = Object.assign({}, ...groups, settings)
  const entries = [...(fields ?? [])].map(([name, field]) => {
    const value = all[name]
    if (isSection(value)) return [name, field.fields ? settingsIn(field, value) : value]
    return [name, field.value?.json && value !== Infinity ? value : undefined]
  })
  return Object.fromEntries(entries)
}

const inDeclaredOrder = ({ fields }: Shape, options: Written): Written => {
  const entries = [...(fields ?? [])].map(([name, field]) => {
    const value = options[name]
    return [name, field.fields && isSection(value) ? inDeclaredOrder(field, value) : value]
  })
  return merge({}, Object.fromEntries(entries))
}

/** The options that were written, with every default spelt out and times in milliseconds. */
export const resolvedOptions = (shape: Shape, settings: Settings, written: Written): Written => {
  const timeout = settings.timeout === Infinity ? false : undefined
  return inDeclaredOrder(shape, [settingsIn(shape, settings), written, { timeout }].reduce(merge, {}))
}
