import { Heap, type HeapNode, precedes } from "./Heap.ts"
import { LinkedList, type ListNode } from "./LinkedList.ts"

export interface TimerQueueItem extends HeapNode {
  /** Its node among the items that came in order, if it is one of them. */
  place: ListNode<TimerQueueItem> | undefined
}

/**
 * Items by time, earliest first. Timeouts of one length come in order and mostly leave in order, which is a heap's worst
 * case. So they go in a list, at a constant cost, and only an item that comes out of order goes to the heap.
 */
export class TimerQueue<Item extends TimerQueueItem> {
  private readonly inOrder = new LinkedList<Item>()
  private readonly others = new Heap<Item>()

  get size(): number {
    return this.inOrder.size + this.others.size
  }

  get first(): Item | undefined {
    const inOrder = this.inOrder.first
    const other = this.others.first
    return inOrder === undefined || (other !== undefined && precedes(other, inOrder)) ? other : inOrder
  }

  /** Adds the item, or moves it if it is there already. */
  set(item: Item, at: number): void {
    this.delete(item)
    item.at = at
    const last = this.inOrder.last
    if (last !== undefined && precedes(item, last)) this.others.set(item, at)
    else item.place = this.inOrder.join(item)
  }

  delete(item: Item): void {
    if (item.place === undefined) this.others.delete(item)
    else this.inOrder.leave(item.place as ListNode<Item>)
    item.place = undefined
  }
}
