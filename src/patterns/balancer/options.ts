import * as Options from "../../extend/Options.ts"

const fields = {
  /** How long an outlier is left out at first, ±20%. It doubles with each failed probe. Default: 5 s. */
  ejectFor: Options.withDefault(Options.duration("above 0", "finite"), 5_000),
  /** Where the doubling stops. Default: 30 s, or `ejectFor` if that is longer. */
  maxEjectFor: Options.withDefault(Options.duration("above 0", "finite"), 30_000),
  /** How long a target that has passed its probe takes to regain its full share. Default: 10 s. */
  slowStart: Options.withDefault(Options.duration("of 0 or more", "finite"), 10_000)
}

export interface BalancerOptions extends Options.InputOf<typeof fields> {}

export interface BalancerSettings extends Options.SettingsOf<typeof fields> {}

export const options: Options.Section<BalancerOptions, BalancerSettings> = Options.section("balancer", fields)
