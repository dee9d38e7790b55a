import * as Core from "../../../src/Policy.ts"
import type { PolicyOptions } from "../options.ts"
import type { Policy } from "../types.ts"
import {
  coreOptions,
  type Environment,
  type Opened,
  open,
  type PromiseSettings,
  promiseSettings,
  requireObject
} from "./build.ts"
import { withControls } from "./controls.ts"
import { makeFetch } from "./fetch.ts"
import { Runner } from "./Runner.ts"

export const policyOver = (opened: Opened<Core.Policy<unknown>>, settings: PromiseSettings): Policy => {
  const { policy, context, close } = opened
  const runner = new Runner(opened, settings.holdAbandonedFor)
  const calls: Pick<Policy, "run" | "fetch" | "wrap" | "close"> = {
    run: (work, options) => runner.run(work, options, (attempt) => work(attempt)),
    fetch: makeFetch(policy, runner, settings.fetch),
    wrap: (work, options) =>
      async function (...args) {
        return runner.run(work, typeof options === "function" ? options(...args) : options, () =>
          work.call(this, ...args)
        )
      },
    close: () => {
      runner.closed = true
      return close()
    }
  }
  return withControls(calls, policy, context)
}

export const makePolicy = (options: PolicyOptions, environment: Environment): Policy => {
  requireObject("createPolicy", options)
  const settings = promiseSettings(options.name, options)
  const made = Core.make<{ readonly name: string }>(coreOptions(options))
  return policyOver(open<Core.Policy<unknown>>(made, environment), settings)
}
