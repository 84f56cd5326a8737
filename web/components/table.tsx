import type { ReactNode } from "react";

/** On a phone each row becomes a block, whose cells carry their headings. A row's first cell names it. */
export function Table({
  headings,
  rows,
}: {
  headings: string[];
  rows: [key: string, ...cells: ReactNode[]][];
}): ReactNode {
  return (
    <table className="table">
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading || <span className="unseen">Actions</span>}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([key, first, ...cells]) => (
          <tr key={key}>
            <th scope="row">{first}</th>
            {cells.map((cell, index) => (
              <td key={index} data-heading={headings[index + 1]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
