import type { HttpBody } from "effect/http/HttpBody"

/** The code of each problem response, by its body, which stays the same while middleware changes the headers. */
export const problemCodes: WeakMap<HttpBody, string> = new WeakMap()
