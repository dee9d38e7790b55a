import { fileURLToPath } from "node:url"
import { Config } from "effect"

const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url))

export const port = Config.Int("PORT").pipe(Config.withDefault(8080))
export const adminPort = Config.Int("ADMIN_PORT").pipe(Config.withDefault(8081))
/** Needed for `POST /resilience/force` on the admin port. */
export const adminToken = Config.Redacted("ADMIN_TOKEN").pipe(Config.withDefault(undefined))
/** Without one, the lab starts a fake. */
export const riskUrl = Config.option(Config.String("RISK_URL"))
/** Without one, the lab shares nothing with other copies. */
export const redisUrl = Config.option(Config.Redacted("REDIS_URL"))
export const replicas = Config.Int("REPLICAS").pipe(Config.withDefault(1))
/** Raise it if Redis is far away, or the machine is busy. */
export const redisTimeout = Config.Duration("REDIS_TIMEOUT").pipe(Config.withDefault(undefined))
export const policyFile = Config.String("POLICY_FILE").pipe(Config.withDefault(beside("policies.yml")))
export const dataDir = Config.String("DATA_DIR").pipe(Config.withDefault(beside("../../.data")))
