// From plain options to something that runs, with nothing to await.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { InvalidPolicy } from "../../../src/Errors.ts"
import { Adapter, type Extension, Options } from "../../../src/extend/index.ts"
import * as Client from "../../http/client/options.ts"
import type { FetchOptions, PatternOptions, PromiseOptions } from "../options.ts"
import { withOwnClock } from "./clock.ts"
import { plainError, settledResult } from "./plain.ts"
import { runToPromise } from "./run.ts"

export interface Environment {
  readonly context: Context.Context<never>
  /** That of a group, which closes its members. */
  readonly scope?: Scope.Scope
  /** Has a group's Layers extend a new member, which may take a while. */
  readonly join?: (member: Extension.Member) => Effect.Effect<unknown, unknown, Scope.Scope>
}

export const defaultEnvironment: Environment = { context: withOwnClock(Context.empty()) }

/** Long enough for slow work to end, and short enough that a bulkhead recovers from promises that never settle. */
const defaultHoldMillis = 30_000

const ownFields = Options.group({ holdAbandonedFor: Options.duration("of 0 or more", "finite") })

export interface PromiseSettings {
  readonly holdAbandonedFor: number
  readonly fetch: Client.Settings
}

const fetchSettings = (policy: string, options: FetchOptions = {}): Client.Settings =>
  Result.getOrThrowWith(Client.settingsOf(options as Client.Options), ({ problems }) => {
    const named = problems.map((problem) => ({ ...problem, option: `fetch.${problem.option}` }))
    return new InvalidPolicy({ policy, problems: named })
  })

export const promiseSettings = (name: unknown, { holdAbandonedFor, fetch }: PromiseOptions): PromiseSettings => {
  const given = Options.checkOptions(`${name}`, ownFields, holdAbandonedFor === undefined ? {} : { holdAbandonedFor })
  return { holdAbandonedFor: defaultHoldMillis, ...Result.getOrThrow(given), fetch: fetchSettings(`${name}`, fetch) }
}

export const requireObject = (maker: string, options: unknown): void => {
  if (typeof options === "object" && options !== null) return
  throw new InvalidPolicy({ policy: maker, problems: [Options.problem("options", options, "an object")] })
}

/** Anything but a function is left for the core to refuse. */
const onExits = (callback: PatternOptions["classify"] | NonNullable<PatternOptions["retry"]>["when"]): unknown =>
  typeof callback === "function" ? (exit: Adapter.AnyExit) => callback(settledResult(exit)) : callback

/** The core checks these at run time, as it does a file's. */
export const coreOptions = ({
  holdAbandonedFor,
  fetch,
  expected,
  ...options
}: PatternOptions & PromiseOptions): never =>
  ({
    ...options,
    expected: typeof expected === "function" ? (error: unknown) => expected(plainError(error)) : expected,
    classify: onExits(options.classify),
    retry: options.retry?.when ? { ...options.retry, when: onExits(options.retry.when) } : options.retry
  }) as never

export interface Opened<P> {
  readonly policy: P
  readonly context: Context.Context<never>
  /** Calls wait for this to end. */
  readonly joining?: Adapter.AnyFiber | undefined
  close(): Promise<void>
}

/** Throws what `make` fails with, having freed what it took. */
export const open = <P extends Adapter.Protector<unknown>>(
  make: Effect.Effect<P, unknown, Scope.Scope>,
  { context, scope: group, join }: Environment
): Opened<P> => {
  const scope = group ? Scope.forkUnsafe(group) : Scope.makeUnsafe()
  const close = Scope.close(scope, Exit.void)
  const policy = Effect.runSyncWith(context)(Effect.onError(Scope.provide(make, scope), () => close))
  const joined = join && Scope.provide(join(Adapter.inspect(policy) as Extension.Policy), scope)
  const joining = joined && Fiber.runIn(Effect.runForkWith(context)(joined), scope)
  return { policy, context, joining, close: () => runToPromise(policy.name, close, context) }
}
