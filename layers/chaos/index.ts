/** Fault injection for policies and for `HttpClient`. Nothing is injected unless one of these Layers is provided. */
export * as Chaos from "./Chaos.ts"
export type { Controls, Fault, Options, Tally } from "./Fault.ts"
export * as HttpChaos from "./HttpChaos.ts"
