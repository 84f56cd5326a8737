import { closeSync, openSync, read } from "node:fs";
import { promisify } from "node:util";
import { type Download, downloadFiles, type DownloadListener } from "./download.js";
import { requireFilled, sourceReader, type SourceReader } from "./reader.js";

const readAt = promisify(read);
/** Past any byte count, so that waiting for it is waiting for the checksum. */
const VERIFIED = Infinity;

interface Arrival {
  descriptor?: number;
  path?: string;
  bytes: number;
  wasRead?: boolean;
  waiting: { bytes: number; resolve: () => void; reject: (error: unknown) => void }[];
}

/** A repository's files, which can be read while they are still being downloaded. */
export class ArrivingFiles {
  readonly reader: SourceReader;
  /** The bytes that the user's cache spared. */
  cachedBytes = 0;
  private readonly arrivals = new Map<string, Arrival>();
  private readonly stop = new AbortController();
  private readonly downloads: Promise<unknown>[] = [];
  private failure?: Error;

  constructor(private readonly job: Omit<Download, "files">) {
    const remote = sourceReader(job.source, job.access);
    const readInto: SourceReader["readInto"] = async (file, offset, target) => {
      const { bytesRead } = await readAt(this.arrivalOf(file).descriptor as number, target, 0, target.length, offset);
      requireFilled(file, bytesRead, target);
    };
    this.reader = {
      ...remote,
      arrived: (file, bytes) => this.arrived(file, bytes),
      readInto: (file, offset, target) => {
        this.arrivalOf(file).wasRead = true;
        return readInto(file, offset, target);
      },
      read: async (file, offset, length) => {
        if (this.arrivalOf(file).bytes !== VERIFIED) return remote.read(file, offset, length);
        const buffer = Buffer.allocUnsafe(length);
        await readInto(file, offset, buffer);
        return buffer;
      },
    };
  }

  /** Resolves once they are all verified. */
  fetch(files: Download["files"], listener: Pick<DownloadListener, "received" | "retrying">): Promise<void> {
    const download = downloadFiles(
      { ...this.job, files, signal: this.stop.signal },
      {
        ...listener,
        reached: (file, path, bytes) => this.advance(file.name, path, bytes),
        verified: (file, path, fromCache) => {
          if (fromCache) this.cachedBytes += file.bytes;
          this.advance(file.name, path, VERIFIED);
        },
      },
    );
    this.downloads.push(download.catch((error: Error) => this.fail(error)));
    return download;
  }

  async verifiedPath(file: string): Promise<string> {
    await this.arrived(file, VERIFIED);
    return this.arrivalOf(file).path as string;
  }

  /** Throws if any weights that have been read were damaged on their way. */
  async requireSound(): Promise<void> {
    for (const [file, { wasRead }] of this.arrivals) if (wasRead) await this.arrived(file, VERIFIED);
  }

  /** Stops the downloads, which can be resumed. */
  async close(): Promise<void> {
    this.stop.abort();
    await Promise.all(this.downloads);
    for (const { descriptor } of this.arrivals.values()) if (descriptor !== undefined) closeSync(descriptor);
  }

  private arrivalOf(file: string): Arrival {
    if (!this.arrivals.has(file)) this.arrivals.set(file, { bytes: -1, waiting: [] });
    return this.arrivals.get(file) as Arrival;
  }

  private async arrived(file: string, bytes: number): Promise<void> {
    const arrival = this.arrivalOf(file);
    if (arrival.bytes >= bytes) return;
    if (this.failure) throw this.failure;
    await new Promise<void>((resolve, reject) => {
      const later = arrival.waiting.findIndex((other) => other.bytes > bytes);
      arrival.waiting.splice(later < 0 ? arrival.waiting.length : later, 0, { bytes, resolve, reject });
    });
  }

  private advance(file: string, path: string, bytes: number): void {
    const arrival = this.arrivalOf(file);
    // Opened at once, since a descriptor outlives the rename that ends a download.
    arrival.descriptor ??= openSync(path, "r");
    Object.assign(arrival, { path, bytes });
    while (arrival.waiting[0] && arrival.waiting[0].bytes <= bytes) arrival.waiting.shift()?.resolve();
  }

  private fail(error: Error): void {
    this.failure ??= error;
    for (const { waiting } of this.arrivals.values()) for (const { reject } of waiting.splice(0)) reject(this.failure);
  }
}
