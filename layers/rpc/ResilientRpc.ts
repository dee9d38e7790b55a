/** Policies over an `RpcClient`, and deadlines, priorities and load shedding on its server. */
export { DependencyFailed, Guard, idempotent } from "./Guard.ts"
export { layerClient } from "./layerClient.ts"
export { answerErrors, layerServer, type Request, type ServerOptions } from "./layerServer.ts"
export type { CallOptions, Protected } from "./Protected.ts"
export { withPolicy } from "./withPolicy.ts"
