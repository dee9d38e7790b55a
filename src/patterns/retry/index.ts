import { type Definition, Position } from "../../extend/Pattern.ts"
import type { RetryCounts } from "./events.ts"
import { metrics } from "./metrics.ts"
import { options, type RetrySettings } from "./options.ts"
import { Retrier } from "./Retrier.ts"

export const retry: Definition<RetrySettings, Retrier, Readonly<RetryCounts>> = {
  name: options.name,
  options,
  position: Position.retry,
  metrics,
  make: (self) => new Retrier(self)
}
