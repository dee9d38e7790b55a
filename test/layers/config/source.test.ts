// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the files' placeholders
import { Effect } from "effect"
import { PolicyFile } from "effect-resilience/layers/config"
import { describe, expect, it } from "vitest"
import { errorsOf, instance, policiesIn, warningsOf, write } from "./files.ts"

const properties = { name: "policies.properties" }
const times = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => line(index)).join("\n")

describe("files", () => {
  const yaml = "resilience:\n  café:\n    timeout: 2s\n"

  it.each([
    ["YAML", "p.yml", yaml],
    ["YAML with a byte-order mark and CRLF", "p.yaml", `\uFEFF${yaml.replaceAll("\n", "\r\n")}`],
    ["JSON with comments", "p.json", '// ours\n{ "resilience": { "café": { "timeout": 2000, } } }'],
    ["properties in ISO-8859-1", "p.properties", Buffer.from("resilience.café.timeout = 2s ", "latin1")],
    ["properties with a byte-order mark", "p.properties", "\uFEFFresilience.caf\\u00e9.timeout=\\\r\n  2s"]
  ])("reads %s", async (_, name, text) => {
    expect(await policiesIn(text, { name })).toEqual({ café: { timeout: 2000 } })
  })

  it.each([
    ["a duplicate key", "resilience: {}\nresilience: {}", /policies\.yml.*Duplicate key 'resilience' at line 2/],
    ["tabs", "resilience:\n\ta: {}", /Tabs.*line 2/],
    ["UTF-16", Buffer.from(yaml, "utf16le"), /UTF-16.*save it as UTF-8/],
    ["another encoding", Buffer.from(yaml, "latin1"), /save the file as UTF-8/],
    ["no-break indentation", "resilience:\n\u00a0\u00a0a: {}", /line 2 is indented with no-break spaces/],
    ["a code fence", `\`\`\`yaml\n${yaml}\`\`\``, /line 1 is a Markdown code fence/],
    [
      "a bare placeholder in braces",
      `# { \${A}\nx: \${A:\${B}}\nresilience.a: { timeout: "\${T:1s}",\n  deadline: \${D:2s} }`,
      /line 4 has a placeholder inside .*quote the value/
    ],
    ["a bare placeholder in a list", `resilience.a.expected: [\${E:Gone}]`, /line 1 has a placeholder inside/],
    ["a value that cannot become text", "resilience.a.timeout: { toString: 1 }", /resilience\.a\.timeout: is /],
    ["an empty file", "", /has nothing under a top-level "resilience" or "resilience4j"/],
    ["lost indentation", "resilience:\nrisk:\n  timeout: 2s", /has nothing under/],
    [
      "a root that is indented by mistake",
      "spring:\n  resilience4j:\n    retry: {}",
      /indentation of.*spring\.resilience4j/
    ]
  ])("names the cause for %s", async (_, text, message) => {
    expect(await errorsOf(text)).toMatch(message)
  })

  it("warns of a section that has slipped out of its root", async () => {
    expect(await warningsOf(`${instance("retry", "")}bulkhead.instances.shop: {}`)).toMatch(
      /bulkhead\.instances\.shop: .*indent/
    )
  })

  it("names a file that is not there", async () => {
    const error = await Effect.runPromise(Effect.flip(PolicyFile.load("no-such-policies.yml")))
    expect(error.message).toMatch(/no-such-policies\.yml: cannot be read: ENOENT/)
  })

  it("lets the later of several files win", async () => {
    const first = write({ "a.yml": "resilience: { a: { timeout: 1s, deadline: 9s } }" })
    const second = write({ "b.properties": "resilience.a.timeout=3s" })
    const { policies } = await Effect.runPromise(PolicyFile.load([first, second]))
    expect(policies).toEqual({ a: { timeout: 3000, deadline: 9000 } })
  })

  it("keeps a key from reaching a prototype or the terminal", async () => {
    const errors = await errorsOf('resilience: { a: { __proto__: { polluted: 1 }, "x\\e[2J": 1 } }')
    expect(errors).toMatch(/resilience\.a\.__proto__: no such option/)
    expect(errors).not.toContain("\u001b")
    expect({}).not.toHaveProperty("polluted")
  })
})

describe("limits", () => {
  it.each([
    ["size", `resilience: {}\n#${"x".repeat(1024 * 1024)}`, /larger than the limit of 1 MiB/],
    ["aliases", `n0: &n0 [1]\n${times(40, (n) => `n${n + 1}: &n${n + 1} [*n${n}, *n${n}]`)}`, /100,000 values/],
    ["aliased text", `a: &a ${"x".repeat(100_000)}\nb: [${"*a,".repeat(50)}]`, /2 million characters/],
    ["nesting", `a: ${"[".repeat(70)}${"]".repeat(70)}`, /64 levels/],
    ["documents", "resilience: {}\n---\n".repeat(101), /100 documents/],
    ["policies", `resilience:\n${times(1001, (n) => `  p${n}: {}`)}`, /1,000 policies/],
    ["one policy", `resilience.a.expected: [${"Tag,".repeat(4000)}]`, /20,000 characters/],
    [
      "placeholders",
      `n0: ""\n${times(25, (n) => `n${n + 1}: \${n${n}}\${n${n}}`)}\nresilience.a.timeout: \${n25}`,
      /more than 50,000 times/
    ]
  ])("refuses a file past the limit on %s", async (_, text, message) => {
    expect(await errorsOf(text)).toMatch(message)
  })
})

describe("placeholders", () => {
  const timeout = async (value: string, env = {}) => {
    const text = `shop.read-timeout=4s\nunit=s\nloop=\${loop}\nunused=\${NOT_SET}\nresilience.a.timeout=${value}`
    return (await policiesIn(text, { ...properties, env })).a?.timeout
  }

  it.each([
    ["${T:2s}", {}, 2000],
    ["${T:2s}", { T: "3s" }, 3000],
    ["${N:30}s", {}, 30_000],
    ["${A:${B:5}}${unit}", { B: "6" }, 6000],
    ["${shop.readTimeout}", {}, 4000],
    ["${shop.read-timeout}", { SHOP_READTIMEOUT: "7s" }, 7000],
    ["${shop.read-timeout}", { SHOP_READ_TIMEOUT: "8s" }, 8000],
    ["${${WHICH:shop}.read-timeout:1s}", {}, 4000]
  ])("reads %s with %o", async (value, env, millis) => {
    expect(await timeout(value, env)).toBe(millis)
  })

  it("names one that has no value, and a cycle", async () => {
    await expect(timeout("${GONE}")).rejects.toThrow(/resilience\.a\.timeout: \$\{GONE\} has no value/)
    await expect(timeout("${loop}")).rejects.toThrow(/resilience\.a\.timeout: its placeholders form a cycle/)
  })
})

describe("profiles", () => {
  const limit = (seconds: number) => instance("timelimiter", `timeoutDuration: ${seconds}s`)
  const on = (condition: string, seconds: number) =>
    `---\nspring.config.activate.on-profile: ${condition}\n${limit(seconds)}`
  const seconds = async (...args: Parameters<typeof policiesIn>) =>
    Number((await policiesIn(...args)).shop?.timeout) / 1000

  it.each([
    ["live", [], 1],
    ["live", ["live"], 2],
    ["default", [], 2],
    ["default", ["live"], 1],
    ['"!live"', [], 2],
    ["[test, live]", ["live"], 2],
    ["test, live", ["live"], 2],
    ["live & (east | west)", ["live"], 1],
    ["live & (east | west)", ["live", "west"], 2]
  ])("judges the condition %s under %j", async (condition, profiles, expected) => {
    expect(await seconds(limit(1) + on(condition, 2), { profiles })).toBe(expected)
  })

  it("takes them from the option, then the environment, then the file", async () => {
    const text = `spring.profiles.active: [a]\n${limit(1)}${on("a", 2)}${on("b", 3)}${on("c", 4)}`
    const env = { SPRING_PROFILES_ACTIVE: "b" }
    expect(await seconds(text)).toBe(2)
    expect(await seconds(text, { env })).toBe(3)
    expect(await seconds(text, { env, profiles: ["c"] })).toBe(4)
  })

  it("follows groups, the older key, and documents in properties", async () => {
    const text = `spring.profiles.group.live: east\n${limit(1)}---\nspring.profiles: east\n${limit(2)}`
    expect(await seconds(text, { profiles: ["live"] })).toBe(2)
    const key = "resilience4j.timelimiter.instances.shop.timeoutDuration"
    const lines = `${key}=1s\n#---\nspring.config.activate.on-profile=live\n${key}=2s`
    expect(await seconds(lines, properties)).toBe(1)
    expect(await seconds(lines, { ...properties, profiles: ["live"] })).toBe(2)
  })

  it("lays a profile's own file over the documents of the base file", async () => {
    const beside = { "policies-live.yml": limit(3) }
    expect(await seconds(limit(1) + on("live", 2), { beside, profiles: ["live"] })).toBe(3)
    expect(await seconds(limit(1), { beside })).toBe(1)
  })

  it("reports a malformed condition, a profile that nothing is for, and a file left unread", async () => {
    expect(await errorsOf(limit(1) + on("a & b | c", 2))).toMatch(/on-profile: "a & b \| c" is no profile expression/)
    expect(await warningsOf(limit(1), { profiles: ["lvie"] })).toMatch(/no document or file is for the profile "lvie"/)
    const twin = { name: "application.yml", beside: { "application.properties": "" } }
    expect(await warningsOf(limit(1), twin)).toMatch(/application\.properties: Spring would read this file too/)
  })
})
