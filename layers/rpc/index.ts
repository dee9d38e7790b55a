/** Resilience for `effect/rpc`, in both directions. */
export * as ResilientRpc from "./ResilientRpc.ts"
