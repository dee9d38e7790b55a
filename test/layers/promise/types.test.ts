import { execFile } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { promisify } from "node:util"
import { expect, it, onTestFinished } from "vitest"
import { root, typeCheck } from "../../support/typeCheck.ts"

it("emits declarations that reach no module of Effect's, or of the core", { timeout: 120_000 }, async () => {
  mkdirSync(join(root, ".data"), { recursive: true })
  const folder = mkdtempSync(join(root, ".data/declarations-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const compilerOptions = { rootDir: root, outDir: folder, emitDeclarationOnly: true, noCheck: true }
  const config = {
    extends: join(root, "tsconfig.build.json"),
    compilerOptions,
    include: [join(root, "layers/promise")]
  }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ ...config, exclude: [] }))
  await promisify(execFile)(process.execPath, [join(root, "node_modules/typescript/bin/tsc")], { cwd: folder })

  const entry = join(folder, "layers/promise")
  const reached = new Set([join(entry, "index.d.ts")])
  for (const file of reached) {
    if (!existsSync(file)) continue
    for (const [, to = ""] of readFileSync(file, "utf8").matchAll(/(?:from |import\(|import |types=)"([^"]+)"/g)) {
      reached.add(to.startsWith(".") ? join(dirname(file), to.replace(/\.[jt]s$/, ".d.ts")) : to)
    }
  }
  expect(reached.size).toBeGreaterThan(5)
  expect([...reached].filter((file) => !/^\w+\.d\.ts$/.test(relative(entry, file)))).toEqual([])
})

const alike = `
import type { Balancer, CallOptions, Events, Outcome, Policy, ResilienceError } from "effect-resilience"
import type { Observability } from "effect-resilience/layers/observability"
import type { RedisSharing } from "effect-resilience/layers/redis"
import type * as Plain from "effect-resilience/promise"

/** The dotted name of every option. Instances, Schedules and durations are values. */
type Paths<T> = T extends Function | ReadonlyArray<unknown> | { pipe: unknown } | { protect: unknown } | { trySpendUnsafe: unknown }
  ? never
  : T extends object
    ? "weeks" extends keyof T
      ? string extends keyof T ? \`*.\${Paths<T[keyof T]>}\` : never
      : { [K in keyof T & string]-?: K | \`\${K}.\${Paths<T[K]>}\` }[keyof T & string]
    : never
declare const none: <_ extends never>() => void
type Differ<A, B> = Exclude<A, B> | Exclude<B, A>

none<Differ<Paths<Plain.PatternOptions>, Exclude<Paths<Policy.Options>, "retry.schedule">>>()
none<Differ<Paths<Plain.BalancerOptions<1>["balancer"]>, Paths<Balancer.Options["balancer"]>>>()
none<Differ<keyof Plain.RedisOptions, Exclude<keyof RedisSharing.Options, "client"> | "url" | "tls">>()
none<Exclude<keyof Plain.MetricsOptions, keyof Observability.Options>>()
none<Exclude<keyof CallOptions, keyof Plain.CallOptions>>()
none<Differ<Plain.Outcome, Outcome.Outcome>>()
none<Differ<Plain.PolicyEvent["type"], Events.PolicyEvent["_tag"]>>()
none<Differ<Plain.ResilienceError["name"], ResilienceError["_tag"]>>()
type Reasons<E> = E extends { reason: infer Reason } ? Reason : never
none<Differ<Reasons<Plain.ResilienceError>, Reasons<ResilienceError>>>()
export const snapshot = (given: Balancer.Snapshot): ReturnType<Plain.Balancer<1>["snapshot"]> => given
`

const usage = `
import { Policy } from "effect-resilience"
import { adaptive, CircuitOpen, createBalancer, createPolicy, isResilienceError } from "effect-resilience/promise"

const risk = createPolicy({ ...adaptive, name: "risk", idempotent: true, timeout: "800ms", expected: (error: Error) => !error })
createPolicy({ ...Policy.adaptive, ...Policy.batch, name: "risk", idempotent: true })
declare const running: Policy.Policy<never>
createPolicy(running)
// @ts-expect-error
createPolicy({ name: "risk", retry: { maxAtempts: 2 } })

export const sdkFetch: typeof fetch = risk.fetch
export const score: number = await risk.run(async ({ attempt }) => attempt)
export const orNull: number | null = await risk.run(async () => 1, { fallback: async () => null })
// @ts-expect-error
export const notNull: number = await risk.run(async () => 1, { fallback: () => null })
export const wrapped: (id: string) => Promise<number> = risk.wrap(async (id: string) => id.length, (id) => ({ key: id }))
export const port: number = await createBalancer({ name: "a", targets: [{ port: 1 }] }).run((target) => target.port)
export const describe = (error: unknown) =>
  error instanceof CircuitOpen ? error.retryAfterMs : isResilienceError(error) && error.name === "RateLimited" && error.limit
`

it("keeps its plain types in step with the core's, and infers what calls give", { timeout: 120_000 }, async () => {
  expect(await typeCheck(new Map(Object.entries({ "alike.ts": alike, "usage.ts": usage })))).toEqual([])
})
