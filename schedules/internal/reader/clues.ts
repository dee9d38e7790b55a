import { fieldOf, textOf } from "./fields.ts"

type Fields = Readonly<Record<string, unknown>>

/** Each is read by its own name, which V8 does several times as fast as a name that `fieldOf` is given. */
const pick = (error: unknown, fields: Fields) => ({
  error,
  tag: textOf(fields._tag),
  errorClass: fields.constructor as unknown,
  reason: fields.reason,
  message: textOf(fields.message),
  code: fields.code,
  syscall: fields.syscall,
  errors: fields.errors,
  status: fields.status,
  statusCode: fields.statusCode,
  headers: fields.headers,
  response: fields.response,
  $response: fields.$response,
  $metadata: fields.$metadata,
  http: fields.http,
  severity: fields.severity,
  sqlState: fields.sqlState,
  isRetryable: fields.isRetryable,
  retryAfter: fields.retryAfter
})

/** The fields by which the kinds of error are told apart, read once for all of the judges. */
export type Clues = Readonly<ReturnType<typeof pick>>

export const cluesOf = (error: unknown): Clues => {
  try {
    return pick(error, error as Fields)
  } catch {
    // One getter that throws must not hide the other fields.
    return pick(error, new Proxy({}, { get: (_, name) => fieldOf(error, name as string) }))
  }
}
