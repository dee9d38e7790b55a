import * as Core from "../../../src/Balancer.ts"
import { InvalidPolicy } from "../../../src/Errors.ts"
import { Adapter, Options } from "../../../src/extend/index.ts"
import { balancer as pattern } from "../../../src/patterns/balancer/index.ts"
import type { BalancerOptions, CallOptions } from "../options.ts"
import type { Attempt, Balancer } from "../types.ts"
import { coreOptions, type Environment, open, promiseSettings, requireObject } from "./build.ts"
import { withControls } from "./controls.ts"
import { makeFetch } from "./fetch.ts"
import { Runner } from "./Runner.ts"

export const makeBalancer = <Target>(options: BalancerOptions<Target>, environment: Environment): Balancer<Target> => {
  requireObject("createBalancer", options)
  const settings = promiseSettings(options.name, options)
  const made = Core.make<Target, { name: string; targets: [] }>(coreOptions(options))
  const opened = open<Core.Balancer<Target, unknown>>(made, environment)
  const { policy: balancer, context, close } = opened
  const runner = new Runner(opened, settings.holdAbandonedFor)

  const calls: Pick<Balancer<Target>, "run" | "fetch" | "setTargets" | "close"> = {
    run: <A, B>(work: (target: Target, attempt: Attempt) => A | PromiseLike<A>, given?: CallOptions<B, A>) =>
      runner.run<A | B>(work, given, (attempt, call) => work(balancer.targetOf(call), attempt)),
    fetch: makeFetch(balancer, runner, settings.fetch),
    setTargets: (targets, role = "targets") => {
      if (!Array.isArray(targets)) {
        throw new InvalidPolicy({ policy: balancer.name, problems: [Options.problem(role, typeof targets, "a list")] })
      }
      Adapter.inspect(balancer).find(pattern)?.targets.update(role, targets)
    },
    close
  }
  return withControls(calls, balancer, context) as Balancer<Target>
}
