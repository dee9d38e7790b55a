import type { ConnectionOptions } from "node:tls"
import * as Option from "effect/Option"

export interface Address {
  readonly host: string
  readonly port: number
}

/** What a Redis URL says. All but the address also holds for the other nodes of its cluster or pair. */
export interface Endpoint {
  readonly address: Address
  readonly tls: ConnectionOptions | undefined
  readonly login: { readonly username?: string; readonly password?: string; readonly database: number }
}

const defaultPort = 6379

/** Gives nothing for a URL that cannot be read. Errors are dropped, since they quote the URL and so its password. */
export const parseUrl: (text: string) => Option.Option<Endpoint> = Option.liftThrowable((text: string) => {
  const { protocol, hostname, port, username, password, pathname, search, hash } = new URL(text)
  // An unescaped "?" or "#" in a password ends the host early, which would make a part of the password the address.
  const wellFormed = /^rediss?:$/.test(protocol) && hostname && /^\/?\d*$/.test(pathname) && !/@/.test(search + hash)
  if (!wellFormed) throw new TypeError("Not a Redis URL")
  return {
    address: { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || defaultPort) },
    tls: protocol === "rediss:" ? {} : undefined,
    login: {
      ...(username && { username: decodeURIComponent(username) }),
      ...(password && { password: decodeURIComponent(password) }),
      database: Number(pathname.slice(1))
    }
  }
})
