/** A colour of the page's theme. Each is also a CSS variable (`--red`), and a class that sets `--tone`. */
export type Tone = "green" | "red" | "amber" | "blue" | "purple" | "teal" | "grey"

export type Unit = "count" | "perSecond" | "millis" | "fraction"

export interface Basics {
  /** Makes an element. Strings become text nodes, never markup. */
  readonly el: <Tag extends keyof HTMLElementTagNameMap>(
    tag: Tag,
    className?: string,
    ...children: ReadonlyArray<Node | string>
  ) => HTMLElementTagNameMap[Tag]
  /** A value as people read it: `1.2k`, `35/s`, `800 ms`, `12%`, or a dash when there is none. */
  readonly format: (value: number | null | undefined, unit: Unit) => string
  /** The time of day of epoch milliseconds, as `14:03:27`. */
  readonly clock: (millis: number) => string
  /** The words and colour of a breaker state. */
  readonly breakerState: (state: string) => { readonly label: string; readonly tone: Tone }
}

export const makeBasics = (): Basics => {
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 })
  const number = (value: number) => compact.format(Math.round(value * 100) / 100).replace("K", "k")
  const formats: Record<Unit, (value: number) => string> = {
    count: number,
    perSecond: (value) => `${number(value)}/s`,
    fraction: (value) => `${number(value * 100)}%`,
    millis: (value) => (value < 999.5 ? `${number(value)} ms` : `${number(value / 1000)} s`)
  }
  const states: Record<string, { label: string; tone: Tone }> = {
    Closed: { label: "Closed", tone: "green" },
    Open: { label: "Open", tone: "red" },
    HalfOpen: { label: "Half-open", tone: "amber" },
    ForcedOpen: { label: "Forced open", tone: "purple" },
    Disabled: { label: "Forced closed", tone: "blue" },
    MetricsOnly: { label: "Metrics only", tone: "grey" }
  }
  return {
    el: (tag, className, ...children) => {
      const element = document.createElement(tag)
      if (className) element.className = className
      element.append(...children)
      return element
    },
    format: (value, unit) => (typeof value === "number" && Number.isFinite(value) ? formats[unit](value) : "–"),
    clock: (millis) => new Date(millis).toLocaleTimeString("en-GB"),
    breakerState: (state) => states[state] ?? { label: state, tone: "grey" }
  }
}
