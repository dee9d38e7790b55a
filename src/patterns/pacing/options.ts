import * as Options from "../../extend/Options.ts"

const span = Options.duration("above 0", "or Infinity")

const fields = {
  /** Calls fail once the dependency has accepted nothing for this long, beyond the first wait that it named. Default: 5 min. */
  giveUpAfter: Options.withDefault(span, 300_000),
  /** Calls fail at once if the dependency names a longer wait. Default: 2 h, so that an hourly quota is waited for. */
  maxPause: Options.withDefault(span, 7_200_000),
  /** How many calls may wait, for each key and tenant. Default: 1,000,000. */
  maxQueue: Options.withDefault(Options.whole(1), 1_000_000)
}

export interface PacingOptions extends Options.InputOf<typeof fields> {}

export interface PacingSettings extends Options.SettingsOf<typeof fields> {}

export const options: Options.Section<PacingOptions, PacingSettings> = Options.section("pacing", fields, {
  repeats: true,
  canBeOff: true
})
