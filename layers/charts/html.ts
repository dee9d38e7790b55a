/** Text that is HTML already. Only `html` makes it. */
export interface Markup {
  readonly source: string
}

type Content = Markup | string | number | false | undefined | ReadonlyArray<Content>

const sourceOf = (content: Content): string => {
  if (content === false || content === undefined) return ""
  if (typeof content !== "object") return String(content).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`)
  return "source" in content ? content.source : content.map(sourceOf).join("")
}

/** A template whose values stay text, in an element or in a quoted attribute. `false` and `undefined` are left out. */
export const html = (parts: TemplateStringsArray, ...values: ReadonlyArray<Content>): Markup => ({
  source: parts.map((part, index) => part + sourceOf(values[index])).join("")
})
