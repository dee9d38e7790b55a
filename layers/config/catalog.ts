// The options that a file may set. They all come from the patterns' declarations.
import type { Definition } from "../../src/extend/Pattern.ts"
import { Catalog as AnyCatalog, balancer, builtIn, type Settings } from "./internals.ts"

export type Catalog = AnyCatalog<Settings>

export type Shape = Catalog["shape"]

export type BackoffSettings = NonNullable<NonNullable<Settings["retry"]>["backoff"]>

/** What `Pattern.guard` or `Pattern.driver` returned, called or not. */
export interface OwnPattern {
  readonly definition: Definition
}

export const catalogWith = (patterns: ReadonlyArray<OwnPattern> = []): Catalog =>
  AnyCatalog.of([...new Set([...builtIn, balancer, ...patterns.map(({ definition }) => definition)])])

export const builtInCatalog: Catalog = catalogWith()

/** Whether this is the section of a pattern that runs only where it is asked for, unlike the retry budget. */
export const isPattern = ({ sections }: Pick<Catalog, "sections">, option: string): boolean =>
  sections.some(({ name, isOn }) => name === option && isOn === undefined)
