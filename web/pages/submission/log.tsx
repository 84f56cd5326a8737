import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Card } from "../../components/page.js";
import { call, api } from "../../lib/api.js";
import { count } from "../../lib/format.js";
import type { ModelInfo } from "../../lib/types.js";

type Line = ModelInfo["logs"][number];

const LINE_PIXELS = 22;

/** Asks for the lines after those that it has, so a lost connection loses and repeats none. */
function useLog(id: string, status: string): Line[] {
  const [lines, setLines] = useState<Line[]>([]);
  const known = useRef(0);
  useEffect(() => {
    const left = new AbortController();
    let timer: ReturnType<typeof setTimeout>;
    async function poll(): Promise<void> {
      const page = await call(api.v1.submissions[":id"].log.$get, {
        param: { id },
        query: { after: known.current },
        signal: left.signal,
      }).catch(() => undefined);
      if (left.signal.aborted) return;
      if (page?.data.length) {
        known.current += page.data.length;
        setLines((before) => before.concat(page.data));
      }
      timer = setTimeout(() => void poll(), page?.has_more ? 0 : status === "pending" ? 400 : 3000);
    }
    void poll();
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [id, status]);
  return lines;
}

export function Log({ id, status }: { id: string; status: string }): ReactNode {
  const lines = useLog(id, status);
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => LINE_PIXELS,
    overscan: 6,
    useFlushSync: false,
  });
  // It follows new lines until the reader scrolls up.
  const following = useRef(true);
  const lastTop = useRef(0);
  const height = list.getTotalSize();
  useEffect(() => {
    if (following.current) scroller.current?.scrollTo({ top: height });
  }, [height]);
  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: React.UIEvent<HTMLElement>): void {
    if (scrollHeight - scrollTop - clientHeight < LINE_PIXELS) following.current = true;
    else if (scrollTop < lastTop.current) following.current = false;
    lastTop.current = scrollTop;
  }
  return (
    <Card title="Log" note={count(lines.length, "line")}>
      <div
        ref={scroller}
        className="log"
        role="log"
        aria-live="off"
        aria-label="Lines"
        tabIndex={0}
        onScroll={onScroll}
      >
        <div style={{ height }}>
          {list.getVirtualItems().map(({ index, start }) => {
            const { timestamp, level, entry } = lines[index] as Line;
            return (
              <div
                key={index}
                ref={list.measureElement}
                data-index={index}
                className={`line ${level.toLowerCase()}`}
                style={{ transform: `translateY(${start}px)` }}
              >
                <time dateTime={timestamp}>{new Date(timestamp).toTimeString().slice(0, 8)}</time>
                <span>
                  {level !== "INFO" && `${level} `}
                  {entry}
                </span>
              </div>
            );
          })}
        </div>
      </div>
    </Card>
  );
}
