import * as Options from "../../extend/Options.ts"

const fields = {
  /** Sends at most this many times what the dependency has been accepting. Default: 2. */
  factor: Options.withDefault(Options.atLeast(1.1), 2),
  /** How long it remembers. Default: 3 s. */
  window: Options.withDefault(Options.duration("above 0", "finite"), 3_000)
}

export interface ThrottleOptions extends Options.InputOf<typeof fields> {}

export interface ThrottleSettings extends Options.SettingsOf<typeof fields> {}

export const options: Options.Section<ThrottleOptions, ThrottleSettings> = Options.section("throttle", fields, {
  canBeOff: true
})
