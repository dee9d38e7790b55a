import { Options, Pattern } from "effect-resilience/extend"

/** A pattern of a user's own. */
export const pause = Pattern.guard({
  name: "pause",
  options: {
    on: Options.withDefault(Options.flag, false),
    wait: Options.withDefault(Options.duration("above 0", "finite"), 5_000)
  },
  make: (self) => ({ enter: () => (self.settings.on ? Pattern.refuse({ wait: self.settings.wait }) : undefined) })
})
