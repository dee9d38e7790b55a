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
      // Filled with NaN so that the engine stores plain doubles, and not a heap object for each.
      const slots = new Array<number>(length).fill(Number.NaN)
      for (let position = 0; position < this.size; position++) slots[position] = this.get(position)
      this.slots = slots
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
