import type * as NodeCrypto from "node:crypto"

// Node's own functions are synchronous. WebCrypto's use another thread, which costs more than the rest of a keyed
// request. They are not imported, since that would keep this entry, which has the HTTP client too, out of browsers.
let loaded: typeof NodeCrypto | undefined
const nodeCrypto = (): typeof NodeCrypto => {
  loaded ??= process.getBuiltinModule("node:crypto")
  return loaded
}

/** In hexadecimal. */
export const sha256 = (labels: ReadonlyArray<string>, body?: Uint8Array | string): string =>
  body === undefined
    ? nodeCrypto().hash("sha256", JSON.stringify(labels))
    : nodeCrypto().createHash("sha256").update(JSON.stringify(labels)).update(body).digest("hex")

const algorithm = "aes-256-gcm"
const nonceLength = 12
const authTagLength = 16

/** Gives the nonce, the ciphertext and the tag, in Base64. The `secret` is 32 bytes in hexadecimal. */
export const encrypt = (secret: string, parts: ReadonlyArray<Uint8Array>): string => {
  const nonce = nodeCrypto().randomBytes(nonceLength)
  const cipher = nodeCrypto().createCipheriv(algorithm, Buffer.from(secret, "hex"), nonce, { authTagLength })
  const ciphertext = parts.map((part) => cipher.update(part))
  return Buffer.concat([nonce, ...ciphertext, cipher.final(), cipher.getAuthTag()]).toString("base64")
}

/** Throws if the text was changed, or encrypted with another secret. */
export const decrypt = (secret: string, text: string): Uint8Array => {
  const bytes = Buffer.from(text, "base64")
  const nonce = bytes.subarray(0, nonceLength)
  const decipher = nodeCrypto().createDecipheriv(algorithm, Buffer.from(secret, "hex"), nonce, { authTagLength })
  decipher.setAuthTag(bytes.subarray(-authTagLength))
  return Buffer.concat([decipher.update(bytes.subarray(nonceLength, -authTagLength)), decipher.final()])
}
