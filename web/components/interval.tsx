import { scaleLinear } from "d3-scale";
import type { ReactNode } from "react";

export type Range = readonly [low: number, high: number];

export function rangeOver(ranges: readonly Range[]): Range {
  return ranges.reduce<Range>(
    ([low, high], range) => [Math.min(low, range[0]), Math.max(high, range[1])],
    [Infinity, -Infinity],
  );
}

export const span = ([low, high]: Range, show = (end: number): string => String(Math.round(end))): string =>
  `${show(low)} to ${show(high)}`;

interface IntervalProps {
  value: number;
  interval: Range | null;
  /** Shared by the intervals that are to be compared. */
  domain: Range;
  mark?: number;
  muted?: boolean;
}

/** A dot on its interval. The figures stand beside it as text. */
export function Interval({ value, interval, domain, mark, muted }: IntervalProps): ReactNode {
  const scale = scaleLinear(domain, [3, 97]).clamp(true);
  const at = (position: number): string => `${scale(position)}%`;
  return (
    <svg className={muted ? "interval faded" : "interval"} aria-hidden="true">
      <line className="track" x1="0" x2="100%" y1="50%" y2="50%" />
      {mark !== undefined && <line className="mark" x1={at(mark)} x2={at(mark)} y1="0" y2="100%" />}
      {interval && <line className="span" x1={at(interval[0])} x2={at(interval[1])} y1="50%" y2="50%" />}
      <circle cx={at(value)} cy="50%" r="4.5" />
    </svg>
  );
}

export function Bar({ label, value, max }: { label: string; value: number; max: number }): ReactNode {
  return <progress aria-label={label} value={value} max={max || 1} />;
}
