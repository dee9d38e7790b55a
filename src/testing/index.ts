/** Helpers for testing code that uses policies. They work under `TestClock`, with any test runner. */
export * as Script from "./Script.ts"
export * as TestPolicy from "./TestPolicy.ts"
