import { Cause } from "effect"
import { describe, expect, it } from "vitest"
import { redact, redactCause } from "../../../src/internal/redact.ts"

describe("redact", () => {
  it.each([
    ["Transport error (GET http://a.test/x?key=S3&page=2)", "Transport error (GET http://a.test/x?key=*&page=*)"],
    ["/x?api_key=S3&apikey=S3&token=S3&access_token=S3", "/x?api_key=*&apikey=*&token=*&access_token=*"],
    ["https://a.test/x?sig=S(3)'a%2F= failed", "https://a.test/x?sig=* failed"],
    ["https://a.test/#id_token=S3", "https://a.test/#id_token=*"],
    ["https://a.test/hook?S3", "https://a.test/hook?*"],
    ['{"url":"https://a.test/?k=S3","n":1}', '{"url":"https://a.test/?k=*","n":1}'],
    ["redis://:S3@a.test:6379/0", "redis://*@a.test:6379/0"],
    ["postgres://me:S@3/x#y@a.test/db is away", "postgres://*@a.test/db is away"],
    ["https://S3@a.test/x", "https://*@a.test/x"],
    ["Authorization: Digest a=S3, b=S3\nnext", "Authorization: *\nnext"],
    ["sent Bearer abc.S3 twice", "sent Bearer * twice"],
    ['{"client_secret": "S 3","a":1}', '{"client_secret": "*","a":1}'],
    ["host=a.test password=S3 port=1", "host=a.test password=* port=1"],
    ["x-api-key: S3", "x-api-key: *"],
    ["bad eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.S3", "bad *"]
  ])("%s", (text, expected) => {
    expect(redact(text)).toBe(expected.replaceAll("*", "<redacted>"))
    expect(redact(redact(text))).toBe(redact(text))
  })

  it.each([
    "connect ECONNREFUSED 127.0.0.1:5432",
    "GET http://a.test:8080/users/ann@b.test",
    "at run (file:///app/node_modules/@effect/sql/index.js:1:2)",
    "Is it up? Basic authentication failed, and the token has expired"
  ])("leaves alone: %s", (text) => expect(redact(text)).toBe(text))

  it("gets through a megabyte of any of its marks", () => {
    for (const mark of ["://", "://a:", "?", "?a", "&a=)", "a?", "token", "eyJ", "-eyJa", "Bearer ", "'"]) {
      expect(redact(`${mark.repeat(1e6 / mark.length)} ?k=S3`)).not.toContain("S3")
    }
  })

  it("covers a cause's messages, stacks, inner causes and fields", () => {
    const inner = Object.assign(new TypeError("to http://a.test/?key=S3"), { url: "http://a.test/?key=S3" })
    const cause = redactCause(Cause.combine(Cause.fail(new Error("outer", { cause: inner })), Cause.die("?token=S3")))
    expect(Cause.pretty(cause)).toContain("TypeError: to http://a.test/?key=<redacted>")
    expect(Cause.pretty(cause) + JSON.stringify(cause)).not.toContain("S3")
  })
})
