/** A name without its case, dashes and underscores: what `maxAttempts`, `max-attempts` and `MAX_ATTEMPTS` share. */
export const relaxed = (name: string): string => name.replace(/[-_]/g, "").toLowerCase()

/** The key that our own settings stand under, in files and in the `ConfigProvider`. */
export const ownRoot = "resilience"
