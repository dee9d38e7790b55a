import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { ConfigProvider, Effect } from "effect"
import { PolicyFile } from "effect-resilience/layers/config"
import { onTestFinished } from "vitest"

/** Writes the files into a folder that lasts as long as the test, and gives the path of the first. */
export const write = (files: Record<string, string | Uint8Array>): string => {
  const folder = mkdtempSync(join(tmpdir(), "policies-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text)
  return join(folder, Object.keys(files)[0] ?? "")
}

export const withEnvironment = (env: Record<string, string> = {}) =>
  Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))

interface Setting {
  readonly name?: string
  readonly env?: Record<string, string>
  readonly profiles?: Array<string>
  readonly beside?: Record<string, string>
}

const loading = (text: string | Uint8Array, { name = "policies.yml", env, profiles, beside }: Setting) =>
  PolicyFile.load(write({ [name]: text, ...beside }), { profiles }).pipe(withEnvironment(env))

export const loaded = (text: string | Uint8Array, setting: Setting = {}) => Effect.runPromise(loading(text, setting))

export const policiesIn = async (text: string | Uint8Array, setting: Setting = {}) =>
  (await loaded(text, setting)).policies

export const warningsOf = async (text: string, setting: Setting = {}) =>
  (await loaded(text, setting)).warnings.join("\n")

export const errorsOf = async (text: string | Uint8Array, setting: Setting = {}) =>
  (await Effect.runPromise(Effect.flip(loading(text, setting)))).message

/** A Resilience4j file with one instance, "shop", in one section. */
export const instance = (section: string, properties: string) =>
  `resilience4j.${section}.instances.shop: { ${properties} }\n`
