/** Language models, through `effect/ai`. */
export * as ResilientAi from "./ResilientAi.ts"
