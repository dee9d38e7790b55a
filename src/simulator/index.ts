/** Rehearse failures: put real policies through modelled trouble, in virtual time, and assert on what happens. */
export { type DependencyError, InvalidScenario } from "./Errors.ts"
export type { Protector } from "./internal/Client.ts"
export type * from "./Result.ts"
export type * from "./Scenario.ts"
export * as Scenarios from "./Scenarios.ts"
export * as Simulator from "./Simulator.ts"
