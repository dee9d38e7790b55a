import * as Options from "../../extend/Options.ts"

const fields = {
  /** Sends about this many times what the dependency accepts, and somewhat more if it refuses with 503. Default: 1.2. */
  factor: Options.withDefault(Options.atLeast(1.1), 1.2),
  /** How often it sets the rate. Default: 1 s. */
  window: Options.withDefault(Options.duration("above 0", "finite"), 1_000)
}

export interface ThrottleOptions extends Options.InputOf<typeof fields> {}

export interface ThrottleSettings extends Options.SettingsOf<typeof fields> {}

export const options: Options.Section<ThrottleOptions, ThrottleSettings> = Options.section("throttle", fields, {
  canBeOff: true
})
