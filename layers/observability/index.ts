/** Metrics, events, logs and traces for every policy, and the admin routes and dashboard that show them. */
export * as Admin from "./Admin.ts"
export * as Observability from "./Observability.ts"
