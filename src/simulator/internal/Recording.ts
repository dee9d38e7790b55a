// Recorded calls are checked by hand, since a schema would copy each of a million rows for every run.
import * as Predicate from "effect/Predicate"
import type { RecordedCalls } from "../Scenario.ts"

export interface Recording {
  readonly rows: ReadonlyArray<RecordedCalls>
  readonly calls: number
  /** The tenants that get figures of their own. */
  readonly tenants: ReadonlySet<string>
}

/** Each has histograms in every phase, and a trace can have a tenant for every call. */
const maxTenants = 100

const isAmount = (value: unknown) => value === undefined || (Number.isFinite(value) && (value as number) >= 0)

const isName = (value: unknown) => value === undefined || typeof value === "string"

const isSound = (row: RecordedCalls, earliest: number) =>
  Predicate.isObject(row) &&
  Number.isFinite(row.at) &&
  row.at >= earliest &&
  [row.count, row.over, row.slowdown, row.cost].every(isAmount) &&
  isName(row.tenant) &&
  isName(row.key)

const firstUnsound = (rows: ReadonlyArray<RecordedCalls>) =>
  rows.findIndex((row, index) => !isSound(row, rows[index - 1]?.at ?? 0))

export const describeRecording = (input: unknown): string => {
  const allowed = "a list of { at, count, over, slowdown, cost, tenant, key } in order of at, with no number below 0"
  return Array.isArray(input) ? `${allowed}, which entry ${firstUnsound(input)} is not` : allowed
}

export const readRecording = (rows: unknown): Recording | undefined => {
  if (!Array.isArray(rows) || firstUnsound(rows) >= 0) return undefined
  const byTenant = new Map<string, number>()
  let calls = 0
  for (const { count = 1, tenant } of rows as ReadonlyArray<RecordedCalls>) {
    calls += count
    if (tenant !== undefined) byTenant.set(tenant, (byTenant.get(tenant) ?? 0) + count)
  }
  const busiest = [...byTenant].sort(([, a], [, b]) => b - a).slice(0, maxTenants)
  return { rows, calls, tenants: new Set(busiest.map(([tenant]) => tenant)) }
}
