// A graph's weighted Laplacian plus a multiple of the identity, factored as L D L'. The cost follows the entries of L.

/** Edge `n` is between the nodes `a[n]` and `b[n]`, and the first is the lower. No two edges are the same. */
export interface Graph {
  nodes: number;
  a: Int32Array;
  b: Int32Array;
}

/** Where L has entries, when the nodes are eliminated in their order. */
export class Pattern {
  /** For each column, its rows below the diagonal, in order. */
  readonly columns: Int32Array[] = [];
  /** Each edge's place in the column of its first node. */
  readonly places: Int32Array;

  constructor(readonly graph: Graph) {
    const { nodes, a, b } = graph;
    const sources = Array.from({ length: nodes }, () => ({ edges: [] as number[], children: [] as Int32Array[] }));
    a.forEach((node, edge) => sources[node]?.edges.push(edge));
    const placeOf = new Int32Array(nodes);
    this.places = new Int32Array(a.length);
    for (const { edges, children } of sources) {
      const rows = new Set(edges.map((edge) => b[edge] as number));
      for (const child of children) for (const row of child) rows.add(row);
      const column = Int32Array.from(rows).sort();
      column.forEach((row, place) => (placeOf[row] = place));
      for (const edge of edges) this.places[edge] = placeOf[b[edge] as number] as number;
      // Eliminating a node links its neighbours with each other.
      sources[column[0] ?? -1]?.children.push(column.subarray(1));
      this.columns.push(column);
    }
  }
}

export class Laplacian {
  private readonly columns: Int32Array[];
  private readonly lower: Float64Array[];
  private readonly diagonal: Float64Array;

  constructor({ graph: { nodes, a, b }, columns, places }: Pattern, weights: Float64Array, shift: number) {
    const [lower, diagonal] = [
      columns.map((rows) => new Float64Array(rows.length)),
      new Float64Array(nodes).fill(shift),
    ];
    [this.columns, this.lower, this.diagonal] = [columns, lower, diagonal];
    weights.forEach((weight, edge) => {
      const first = a[edge] as number;
      const second = b[edge] as number;
      (lower[first] as Float64Array)[places[edge] as number] = -weight;
      diagonal[first] = (diagonal[first] as number) + weight;
      diagonal[second] = (diagonal[second] as number) + weight;
    });
    columns.forEach((rows, node) => {
      const [values, pivot] = [lower[node] as Float64Array, diagonal[node] as number];
      for (let k = 0; k < rows.length; k++) {
        const row = rows[k] as number;
        const factor = (values[k] as number) / pivot;
        const targetRows = columns[row] as Int32Array;
        const target = lower[row] as Float64Array;
        diagonal[row] = (diagonal[row] as number) - factor * (values[k] as number);
        for (let i = k + 1, place = 0; i < rows.length; i++, place++) {
          while (targetRows[place] !== rows[i]) place++;
          target[place] = (target[place] as number) - factor * (values[i] as number);
        }
        values[k] = factor;
      }
    });
  }

  /** Overwrites `vector` with the inverse times it. */
  solve(vector: Float64Array): Float64Array {
    const { columns, lower, diagonal } = this;
    for (let node = 0; node < columns.length; node++) {
      const rows = columns[node] as Int32Array;
      const values = lower[node] as Float64Array;
      const own = vector[node] as number;
      for (let k = 0; own !== 0 && k < rows.length; k++) {
        const row = rows[k] as number;
        vector[row] = (vector[row] as number) - (values[k] as number) * own;
      }
    }
    for (let node = columns.length - 1; node >= 0; node--) {
      const rows = columns[node] as Int32Array;
      const values = lower[node] as Float64Array;
      let own = (vector[node] as number) / (diagonal[node] as number);
      for (let k = 0; k < rows.length; k++) own -= (values[k] as number) * (vector[rows[k] as number] as number);
      vector[node] = own;
    }
    return vector;
  }

  /** By Takahashi's recurrence, which needs the inverse only where L has entries. */
  inverseDiagonal(): Float64Array {
    const { columns, lower } = this;
    const [inverse, diagonal] = [
      lower.map((values) => new Float64Array(values.length)),
      this.diagonal.map((d) => 1 / d),
    ];
    for (let node = columns.length - 1; node >= 0; node--) {
      const rows = columns[node] as Int32Array;
      const [values, own] = [lower[node] as Float64Array, inverse[node] as Float64Array];
      for (let k = 0; k < rows.length; k++) {
        const row = rows[k] as number;
        const factor = values[k] as number;
        const knownRows = columns[row] as Int32Array;
        const known = inverse[row] as Float64Array;
        let entry = (own[k] as number) - (diagonal[row] as number) * factor;
        for (let i = k + 1, place = 0; i < rows.length; i++, place++) {
          while (knownRows[place] !== rows[i]) place++;
          entry -= (known[place] as number) * (values[i] as number);
          own[i] = (own[i] as number) - (known[place] as number) * factor;
        }
        own[k] = entry;
        diagonal[node] = (diagonal[node] as number) - factor * entry;
      }
    }
    return diagonal;
  }
}
