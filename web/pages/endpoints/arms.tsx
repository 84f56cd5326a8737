import type { ReactNode } from "react";
import { Bar, Interval, rangeOver } from "../../components/interval.js";
import { Table } from "../../components/table.js";
import { count, date, NONE, percent } from "../../lib/format.js";
import { ModelLink } from "../../components/model-link.js";
import type { EndpointInfo } from "../../lib/types.js";

type Arm = EndpointInfo["arms"][number];

const METRICS = [
  ["thumbs_up_ratio", "Thumbs up", percent],
  ["retry_rate", "Retries", percent],
  ["conversation_length", "Turns in a chat", (turns: number) => turns.toFixed(1)],
] as const;

export const weightOf = ({ weight }: { weight: number }): string => String(Number(weight.toPrecision(3)));

export function ArmsVerdict({ verdict }: Pick<EndpointInfo, "verdict">): ReactNode {
  if (!verdict) return null;
  const { headline, text, since, until } = verdict;
  return (
    <div role="group" aria-label="Verdict">
      <p>
        <strong>{headline}</strong>{" "}
        <span className="muted small">{until ? `${date(since)} to ${date(until)}` : `Since ${date(since)}`}</span>
      </p>
      <p className="small muted">{text}</p>
    </div>
  );
}

export function Arms({ arms }: { arms: Arm[] }): ReactNode {
  const result = (arm: Arm, [key, , show]: (typeof METRICS)[number]): ReactNode => {
    const estimate = arm[key];
    // A former arm's rates are of another time, and do not compare with the others'.
    if (!estimate || arm.weight === 0) return NONE;
    const domain = rangeOver([
      [0, 0],
      ...arms.flatMap(({ [key]: each, weight }) =>
        each && weight > 0 ? [each.interval ?? ([each.value, each.value] as const)] : [],
      ),
    ]);
    return (
      <div className="estimate">
        <span>
          <strong>{show(estimate.value)}</strong>{" "}
          <span className="muted small">
            {estimate.interval ? estimate.interval.map((end) => show(end)).join(" to ") : "few users"}
          </span>
        </span>
        <Interval value={estimate.value} interval={estimate.interval} domain={domain} />
      </div>
    );
  };
  return (
    <Table
      headings={["Model", "Share of users", ...METRICS.map(([, label]) => label)]}
      rows={arms.map((arm) => [
        arm.model,
        <>
          <ModelLink id={arm.model} />
          <div className="muted small">
            {count(arm.users, "user")}, {count(arm.replies, "reply", "replies")}
          </div>
        </>,
        <div className="estimate">
          <strong>{weightOf(arm)}%</strong>
          <Bar label={`Share of ${arm.model}`} value={arm.weight} max={100} />
        </div>,
        ...METRICS.map((metric) => result(arm, metric)),
      ])}
    />
  );
}
