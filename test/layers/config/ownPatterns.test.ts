import { writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { Policy } from "effect-resilience"
import { jsonSchema, PolicyFile } from "effect-resilience/layers/config"
import { withEnvironment, write } from "./files.ts"
import { pause } from "./pause.ts"

class Mail extends Policy.Service<Mail>()("mail", { patterns: [pause()] }) {}
class Sms extends Policy.Service<Sms>()("sms", {}) {}

const under = (path: string, options?: PolicyFile.LoadOptions) =>
  Effect.provide(
    Layer.mergeAll(Mail.layer, Sms.layer).pipe(
      Layer.provideMerge(PolicyFile.layer(path, { ...options, watch: false })),
      Layer.provideMerge(Logger.layer([]))
    )
  )
const fileOf = (text: string) => write({ "p.yml": text })
const refusal = Effect.flip(Mail.protect(Effect.void))

it.effect("a file and the environment tune a user's pattern, and a bad update changes nothing", () => {
  const path = fileOf("resilience.mail.pause: { on: true, wait: 1s }")
  const reload = (text: string) =>
    PolicyFile.Reloader.use(({ reload }) =>
      Effect.andThen(
        Effect.sync(() => writeFileSync(path, text)),
        reload
      )
    )
  return Effect.gen(function* () {
    expect(yield* refusal).toEqual({ wait: 2_000 })
    const { message } = yield* Effect.flip(reload("resilience.mail.pause: { on: maybe }"))
    expect(message).toMatch(/p\.yml: resilience\.mail\.pause\.on: is "maybe"; allowed: true or false/)
    expect(yield* refusal).toEqual({ wait: 2_000 })
    expect(yield* reload("resilience.mail.pause: { on: false }")).toEqual(["mail"])
    yield* Mail.protect(Effect.void)
  }).pipe(under(path), withEnvironment({ RESILIENCE_MAIL_PAUSE_WAIT: "2s" }))
})

it.effect.each(["mail.puase", "sms.pause", "defaults.retyr"])("the section %s stops start-up", (key) =>
  Effect.map(Effect.flip(Effect.void.pipe(under(fileOf(`resilience.${key}: { on: true }`)))), ({ message }) =>
    expect(message).toMatch(new RegExp(`no such option.*p\\.yml: resilience\\.${key}`))
  )
)

it.effect("defaults for a pattern that is named reach only the policies that list it", () =>
  Effect.gen(function* () {
    expect(yield* refusal).toEqual({ wait: 5_000 })
    yield* Sms.protect(Effect.void)
  }).pipe(under(fileOf("resilience.defaults.pause.on: true"), { patterns: [pause] }))
)

it.effect("load and the JSON Schema know the patterns that they are given", () =>
  Effect.gen(function* () {
    const path = fileOf("resilience.mail.pause.wait: 3s")
    expect((yield* PolicyFile.load(path, { patterns: [pause] })).policies).toEqual({ mail: { pause: { wait: 3_000 } } })
    expect((yield* Effect.flip(PolicyFile.load(path))).message).toContain("no such option")
    expect(jsonSchema([pause])).toHaveProperty("definitions.policy.properties.pause.properties.wait")
  })
)
