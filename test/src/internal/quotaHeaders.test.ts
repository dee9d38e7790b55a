import { expect, it } from "vitest"
import { quotasInHeaders } from "../../../src/internal/quotaHeaders.ts"

const now = Date.parse("2026-03-01T12:00:00Z")

const read = (headers: Record<string, string>) =>
  quotasInHeaders(
    (name) => headers[name],
    () => now
  ).map(({ name, countsRequests, remaining, limit, resetsIn }) => [name, countsRequests, remaining, limit, resetsIn])

it("reads the IETF headers, in each draft's form", () => {
  expect(
    read({
      ratelimit: '"a, b";r=50;t=30, "upload";r=900, "open";r=1',
      "ratelimit-policy": '"a, b";q=100;w=60, "upload";q=1000;qu="content-bytes", "open";q=2;qu="concurrent-requests"'
    })
  ).toEqual([
    ["a, b", true, 50, 100, 30_000],
    ["upload", false, 900, 1_000, undefined]
  ])
  const early = [["requests", true, 5, 10, 7_000]]
  expect(read({ ratelimit: "limit=10, remaining=5, reset=7" })).toEqual(early)
  expect(read({ "ratelimit-limit": "10, 10;w=9", "ratelimit-remaining": "5", "ratelimit-reset": "7" })).toEqual(early)
})

it("reads each provider's names and times", () => {
  expect(
    read({
      "x-ratelimit-remaining-requests": "59",
      "x-ratelimit-reset-requests": "120ms",
      "x-ratelimit-limit-tokens": "150000",
      "x-ratelimit-remaining-tokens": "149984",
      "x-ratelimit-reset-tokens": "6m0.5s",
      "anthropic-ratelimit-input-tokens-remaining": "7",
      "anthropic-ratelimit-input-tokens-reset": "2026-03-01T12:00:09Z"
    })
  ).toEqual([
    ["requests", true, 59, undefined, 120],
    ["tokens", false, 149_984, 150_000, 360_500],
    ["input-tokens", false, 7, undefined, 9_000]
  ])
})

it.each([
  [{ "x-ratelimit-reset": `${now / 1_000 + 60}` }, 60_000],
  [{ "x-ratelimit-reset": `${now + 60}` }, 60],
  [{ "x-ratelimit-reset": `${now / 1_000 - 60}` }, 0],
  [{ "x-ratelimit-reset": `${now / 1_000 + 3_660}`, date: "Sun, 01 Mar 2026 13:00:00 GMT" }, 60_000],
  [{ "x-ratelimit-reset": "9", "x-ratelimit-reset-after": "1.5" }, 1_500],
  [{ "x-ratelimit-reset": "9", "retry-after": "2" }, 2_000],
  [{ "x-ratelimit-reset": "soon" }, undefined]
])("reads the reset of %o", (headers, wait) => {
  expect(read({ "x-ratelimit-remaining": "0", ...headers })[0]?.[4]).toBe(wait)
})

it.each(["-1", "", "many", "1e9", '"a";r=-1', '";;'])("takes %j for no report", (text) => {
  expect(read({ "x-ratelimit-remaining-tokens": text, ratelimit: text })).toEqual([])
})
