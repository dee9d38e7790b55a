import type { Property, ValueOf } from "./sections.ts"

export interface Setting<A = unknown> {
  readonly value: A
  /** File and key. */
  readonly where: string
  /** How many configs lie under the one that set it. */
  readonly depth: number
}

/** The properties of one config or instance: its own at first, and with those it inherits once laid over a parent. */
export class Block {
  readonly where: string
  readonly depth: number
  private readonly settings: Map<Property, Setting>

  constructor(where: string, depth = 0, settings: Iterable<[Property, Setting]> = []) {
    this.where = where
    this.depth = depth
    this.settings = new Map(settings)
  }

  setting<P extends Property>(property: P): Setting<ValueOf<P>> | undefined {
    return this.settings.get(property) as Setting<ValueOf<P>> | undefined
  }

  get<P extends Property>(property: P): ValueOf<P> | undefined {
    return this.setting(property)?.value
  }

  set(property: Property, value: unknown, where: string): void {
    this.settings.set(property, { value, where, depth: this.depth })
  }

  /** This block over `parent`, of whose properties `except` are not passed on. */
  over(parent: Block, except: ReadonlyArray<Property>): Block {
    const inherited = [...parent.settings].filter(([property]) => !except.includes(property))
    const block = new Block(this.where, parent.depth + 1, inherited)
    for (const [property, { value, where }] of this.settings) block.set(property, value, where)
    return block
  }
}
