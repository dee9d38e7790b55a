/** A body this small is never refused: a full guard of them is little, and others may share its sender's address. */
const smallBytes = 64 * 1024

/** Bounds the bytes that one address has in memory, over all the bodies that handlers are reading whole or have read. */
export class BufferedBodies {
  private readonly maxPerAddress: number
  /** An address with none has no entry. */
  private readonly held = new Map<string, number>()

  constructor(maxPerAddress: number) {
    this.maxPerAddress = maxPerAddress
  }

  /** Counts `bytes` more of a body that has `size` with them. False if it must be refused, which a lone body never is. */
  add(address: string, bytes: number, size: number): boolean {
    const total = (this.held.get(address) ?? 0) + bytes
    this.held.set(address, total)
    return total <= this.maxPerAddress || size <= smallBytes || size === total
  }

  remove(address: string, size: number): void {
    const total = (this.held.get(address) ?? 0) - size
    if (total > 0) this.held.set(address, total)
    else this.held.delete(address)
  }
}
