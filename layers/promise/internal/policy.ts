import { Adapter } from "../../../src/extend/index.ts"
import * as Core from "../../../src/Policy.ts"
import type { CallOptions, PolicyOptions } from "../options.ts"
import type { Attempt, Policy } from "../types.ts"
import { coreOptions, type Opened, open, type PromiseSettings, promiseSettings, requireObject } from "./build.ts"
import { withControls } from "./controls.ts"
import { makeFetch } from "./fetch.ts"
import { type Environment, Runner } from "./Runner.ts"
import { RunningAttempt } from "./RunningAttempt.ts"

const noOptions: CallOptions = {}

export const policyOver = (
  { value: policy, close }: Opened<Core.Policy<unknown>>,
  environment: Environment,
  settings: PromiseSettings
): Policy => {
  const running = Adapter.inspect(policy)
  const runner = new Runner(running, environment, settings.holdAbandonedFor)

  const run = <A, B>(work: (attempt: Attempt) => A | PromiseLike<A>, given?: CallOptions<B>): Promise<A | B> =>
    runner.call(work, given ?? noOptions, (options, caller) => {
      const attempt = (call: Adapter.Attempt): Adapter.AnyEffect => RunningAttempt.run(work, call, caller)
      const { fallback } = options
      return fallback
        ? policy.protectWith({ ...options, fallback })(Adapter.withAttempt(attempt))
        : Adapter.run(policy, attempt, options)
    })

  const calls: Pick<Policy, "run" | "fetch" | "wrap" | "close"> = {
    run,
    fetch: makeFetch(policy, runner, settings.fetch),
    wrap: (work, options) =>
      function (...args) {
        try {
          // `run` refuses work that is no function.
          const bound = typeof work === "function" ? () => work.call(this, ...args) : work
          return run(bound, typeof options === "function" ? options(...args) : options)
        } catch (error) {
          return Promise.reject(error)
        }
      },
    close: () => {
      runner.closed = true
      return close()
    }
  }
  return withControls(calls, policy, running, environment.context)
}

export const makePolicy = (options: PolicyOptions, environment: Environment): Policy => {
  requireObject("createPolicy", options)
  const settings = promiseSettings(options.name, options)
  const made = Core.make<{ readonly name: string }>(coreOptions(options))
  return policyOver(open<Core.Policy<unknown>>(made, environment.context), environment, settings)
}
