import * as Options from "../../extend/Options.ts"

const fields = {
  /** How long an attempt runs before another starts beside it. Default: the observed p95. */
  after: Options.duration("above 0", "finite"),
  /** Default: 2. */
  maxHedges: Options.withDefault(Options.whole(1, 10), 2)
}

export interface HedgeOptions extends Options.InputOf<typeof fields> {}

export interface HedgeSettings extends Options.SettingsOf<typeof fields> {}

export const options: Options.Section<HedgeOptions, HedgeSettings> = Options.section("hedge", fields, {
  repeats: true,
  canBeOff: true
})
