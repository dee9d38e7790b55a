// A checked scenario, with its defaults filled in and cut into phases in which nothing changes.
import type { Priority } from "../../Priority.ts"
import type { Latency } from "./latency.ts"
import type { Recording } from "./Recording.ts"
import type { DecodedFault } from "./schema.ts"

export interface Span {
  readonly from: number
  readonly until: number
}

export interface QuotaRule {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly retryAfter?: boolean | undefined
}

export interface Behaviour {
  readonly workers: number
  readonly queue: number
  readonly whenBusy: "queue" | "share"
  readonly thrash: number
  readonly latency: Latency
  readonly network: number
  readonly slowdown: number
  readonly tail?: DecodedFault["tail"]
  readonly failures?: DecodedFault["failures"]
  readonly hangs: number
  readonly quota?: QuotaRule | undefined
  readonly down: boolean
  readonly cancels: boolean
}

/** What one source's calls meet in place of the dependency's conditions. */
export type OwnTrouble = Partial<Pick<Behaviour, "hangs" | "failures" | "quota">>

export interface CallOptions {
  readonly tenant?: string | undefined
  readonly priority?: Priority | undefined
  readonly key?: string | undefined
  readonly cost?: number | undefined
}

export interface Source extends Span {
  readonly name: string | undefined
  readonly rate: number
  readonly endRate: number
  readonly shares: ReadonlyArray<number> | undefined
  readonly trouble: OwnTrouble
  readonly even: boolean
  readonly burst: number
  readonly recorded: Recording | undefined
  readonly slowdown: number
  readonly patience: number | undefined
  readonly options: CallOptions
}

export interface PlannedPhase extends Span {
  readonly replicas: ReadonlyArray<Behaviour>
  readonly troubled: boolean
}

export interface Plan {
  readonly name: string
  readonly duration: number
  readonly warmUp: number
  readonly clients: number
  readonly clockSkew: number
  readonly step: number
  readonly expectedCalls: number
  readonly sources: ReadonlyArray<Source>
  readonly phases: ReadonlyArray<PlannedPhase>
  /** From the start of the first fault or surge to the end of the last. */
  readonly trouble: Span | undefined
}
