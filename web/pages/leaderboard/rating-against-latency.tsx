import { scaleLinear } from "d3-scale";
import type { ReactNode } from "react";
import { rangeOver } from "../../components/interval.js";
import { Card } from "../../components/page.js";
import { duration } from "../../lib/format.js";
import type { BoardRow } from "../../lib/types.js";

const HEIGHT = 260;
const MAX_POINTS = 60;
/** As many as the head-to-head grid numbers. */
const MAX_NUMBERED = 8;

/** Across is in percent, so that it fits any width while its text keeps one size. */
export function RatingAgainstLatency({ rows }: { rows: BoardRow[] }): ReactNode {
  const points = rows
    .filter(({ rating }) => rating !== null)
    .slice(0, MAX_POINTS)
    .flatMap(({ rating, interval, latency_seconds: seconds, ...row }, index) =>
      rating !== null && interval && seconds !== null ? [{ ...row, rating, interval, seconds, index }] : [],
    );
  if (points.length < 2) return null;
  const across = scaleLinear([0, Math.max(...points.map(({ seconds }) => seconds)) * 1.05], [0, 96]).nice(4);
  const up = scaleLinear(rangeOver(points.map(({ interval }) => interval)), [HEIGHT - 26, 8]).nice(4);
  const x = (seconds: number): string => `${across(seconds)}%`;
  return (
    <Card
      title="Rating against latency"
      note="Higher and further left is better. Numbers are the grid's, and latency is the stress check's median."
    >
      <svg
        className="plot"
        height={HEIGHT}
        role="img"
        aria-label={points
          .slice(0, MAX_NUMBERED)
          .map(({ name, rating, seconds }) => `${name}: ${Math.round(rating)} at ${duration(seconds)}`)
          .join("; ")}
      >
        {up.ticks(4).map((tick) => (
          <g key={tick}>
            <line className="rule" x1="0" x2="100%" y1={up(tick)} y2={up(tick)} />
            <text x={-8} y={up(tick) + 4} textAnchor="end">
              {tick}
            </text>
          </g>
        ))}
        {across.ticks(4).map((tick) => (
          <text key={tick} x={x(tick)} y={HEIGHT - 4} textAnchor="middle">
            {tick} s
          </text>
        ))}
        {points.toReversed().map(({ model, name, status, rating, interval, seconds, index }) => (
          <g key={model} className={status === "deployed" ? "point" : "point faded"}>
            <title>{`${name}: ${Math.round(rating)}, ${duration(seconds)}`}</title>
            <line x1={x(seconds)} x2={x(seconds)} y1={up(interval[0])} y2={up(interval[1])} />
            <circle cx={x(seconds)} cy={up(rating)} r={index < MAX_NUMBERED ? 10 : 4} />
            {index < MAX_NUMBERED && (
              <text x={x(seconds)} y={up(rating) + 4} textAnchor="middle">
                {index + 1}
              </text>
            )}
          </g>
        ))}
      </svg>
    </Card>
  );
}
