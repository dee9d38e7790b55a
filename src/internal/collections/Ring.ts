/** A queue of numbers with access by position. It starts empty and grows as needed, so an idle key stays small. */
export class Ring {
  size = 0
  private slots: Array<number> = []
  private head = 0

  /** Position 0 is the oldest. */
  get(position: number): number {
    return this.slots[this.slotOf(position)] as number
  }

  set(position: number, value: number): void {
    this.slots[this.slotOf(position)] = value
  }

  /** `expectedMax` only keeps the storage from growing past what the caller will use. */
  push(value: number, expectedMax = Number.POSITIVE_INFINITY): void {
    if (this.size === this.slots.length) {
      const length = Math.max(this.size + 1, Math.min(expectedMax, this.size * 2))
      this.slots = Array.from({ length }, (_, position) => (position < this.size ? this.get(position) : 0))
      this.head = 0
    }
    this.set(this.size++, value)
  }

  shift(): number {
    const value = this.get(0)
    this.head = this.slotOf(1)
    this.size--
    return value
  }

  private slotOf(position: number): number {
    const slot = this.head + position
    return slot < this.slots.length ? slot : slot - this.slots.length
  }
}
