import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { typeCheck } from "../../support/typeCheck.ts"

const dashboard = readFileSync(new URL("../../../assets/grafana/dashboard.json", import.meta.url), "utf8")

/** Grafana publishes its schema as TypeScript types, so the compiler is the validator. It also refuses unknown fields. */
const asModule = (json: string) => `
import type * as Grafana from "@grafana/schema"
import type * as Timeline from "@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen"
import type * as Series from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen"

// JSON has an enum's value, where the types have its member.
type Json<T> = T extends string ? \`\${T}\` : T extends object ? { [K in keyof T]: Json<T[K]> } : T

type PanelOf<Type, Options, Custom> = Omit<Grafana.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type
  options: Options
  fieldConfig: Omit<Grafana.FieldConfigSource, "defaults"> & { defaults: Omit<Grafana.FieldConfig, "custom"> & { custom: Custom } }
}
type Panel =
  | Grafana.RowPanel
  | PanelOf<"timeseries", Series.Options, Series.FieldConfig>
  | PanelOf<"state-timeline", Timeline.Options, Timeline.FieldConfig>

export const dashboard: Json<Omit<Grafana.Dashboard, "panels"> & { panels: Array<Panel> }> = ${json}`

it("the Grafana dashboard follows Grafana's published schema, as a misspelt one would not", async () => {
  const modules = {
    "shipped.ts": dashboard,
    "badField.ts": dashboard.replace('"fillOpacity"', '"filOpacity"'),
    "badValue.ts": dashboard.replace('"multi", "sort"', '"several", "sort"')
  }
  const found = await typeCheck(new Map(Object.entries(modules).map(([name, json]) => [name, asModule(json)])))
  expect(found.filter(({ file }) => file === "shipped.ts")).toEqual([])
  expect([...new Set(found.map(({ file }) => file))].sort()).toEqual(["badField.ts", "badValue.ts"])
}, 120_000)
