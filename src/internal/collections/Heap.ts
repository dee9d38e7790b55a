export interface HeapNode {
  /** The lowest comes first. Change it only through `Heap.set`. */
  at: number
  /** Breaks ties: the lowest comes first. */
  order: number
  /** The node's place in the heap, or -1. */
  index: number
}

export const precedes = (a: HeapNode, b: HeapNode): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)

/** A binary min-heap whose nodes know their place, so that any of them can move or leave in O(log n). */
export class Heap<Node extends HeapNode> {
  private readonly nodes: Array<Node> = []

  get size(): number {
    return this.nodes.length
  }

  get first(): Node | undefined {
    return this.nodes.length === 0 ? undefined : this.nodes[0]
  }

  /** Adds the node, or moves it if it is there already. */
  set(node: Node, at: number): void {
    node.at = at
    if (node.index < 0) node.index = this.nodes.push(node) - 1
    this.settle(node, node.index)
  }

  delete(node: Node): void {
    if (node.index < 0) return
    const last = this.nodes.pop() as Node
    if (last !== node) this.settle(last, node.index)
    node.index = -1
  }

  private settle(node: Node, from: number): void {
    const nodes = this.nodes
    let index = from
    while (index > 0) {
      const parent = nodes[(index - 1) >> 1] as Node
      if (!precedes(node, parent)) break
      index = this.swapInto(index, parent)
    }
    for (let left = 2 * index + 1; left < nodes.length; left = 2 * index + 1) {
      let child = nodes[left] as Node
      if (left + 1 < nodes.length && precedes(nodes[left + 1] as Node, child)) child = nodes[left + 1] as Node
      if (!precedes(child, node)) break
      index = this.swapInto(index, child)
    }
    nodes[index] = node
    node.index = index
  }

  /** Moves a node into the gap, and returns the gap that it leaves. */
  private swapInto(gap: number, node: Node): number {
    const left = node.index
    this.nodes[gap] = node
    node.index = gap
    return left
  }
}
