import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { NamedSeries } from "./NamedSeries.ts"

/** How many names keep their totals after their last policy has closed, in case it is built again. */
const maxRetiredNames = 100

const tables = new WeakMap<Metric.MetricRegistry, SeriesTable>()

/**
 * The series of one metric registry, by policy name. Totals outlive the Layer that counted them, as those of Effect's
 * own metrics do, so that an exporter's last flush still finds them.
 */
export class SeriesTable {
  private readonly names = new Map<string, NamedSeries>()
  private readonly retired = new Set<string>()

  static of(context: Context.Context<never>): SeriesTable {
    const registry = Context.get(context, Metric.MetricRegistry)
    const table = tables.get(registry) ?? new SeriesTable()
    tables.set(registry, table)
    return table
  }

  acquire(name: string): NamedSeries {
    const named = this.names.get(name) ?? new NamedSeries(name)
    this.names.set(name, named)
    this.retired.delete(name)
    named.users++
    return named
  }

  release(named: NamedSeries): void {
    if (--named.users === 0) this.retired.add(named.name)
    for (const oldest of this.retired) {
      if (this.retired.size <= maxRetiredNames) break
      this.names.get(oldest)?.clear()
      this.names.delete(oldest)
      this.retired.delete(oldest)
    }
  }
}
