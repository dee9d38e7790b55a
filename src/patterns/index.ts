// The built-in patterns. A new one needs its folder and a line here.
import type { Definition } from "../extend/Definition.ts"
import { Catalog, type Settings } from "../internal/options/Catalog.ts"
import { budget } from "./budget/index.ts"
import { bulkhead } from "./bulkhead/index.ts"
import { circuitBreaker } from "./circuitBreaker/index.ts"
import { coalesce } from "./coalesce/index.ts"
import { hedge } from "./hedge/index.ts"
import { pacing } from "./pacing/index.ts"
import { rateLimit } from "./rateLimit/index.ts"
import { retry } from "./retry/index.ts"
import { throttle } from "./throttle/index.ts"

const configurable = { retry, hedge, throttle, budget, circuitBreaker, bulkhead, rateLimit, pacing }

/** Each built-in pattern that has options, by the name of its section. */
export type BuiltIn = typeof configurable

type PartsOf<D> = D extends Definition<infer Settings, infer _, infer Snapshot> ? [Settings, Snapshot] : never

export type BuiltInSettings = Settings & { readonly [Name in keyof BuiltIn]: PartsOf<BuiltIn[Name]>[0] | undefined }

export type BuiltInSnapshots = { readonly [Name in keyof BuiltIn]: PartsOf<BuiltIn[Name]>[1] | undefined }

export const builtIn: ReadonlyArray<Definition> = [coalesce, ...Object.values(configurable)]

/** The options of a policy that lists no further patterns. */
export const catalog: Catalog<BuiltInSettings> = Catalog.of(builtIn)
