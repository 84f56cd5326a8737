import { z } from "zod";
import { digestOf } from "../blobs/digest.js";

export interface SourceFile {
  /** A path with forward slashes. */
  name: string;
  bytes: number;
  /** Changes when the content does: `sha256:…` or `git:…` on the hub, a path and a time in a folder. */
  version: string;
}

interface Listed {
  /** As the user gave it. */
  name: string;
  files: SourceFile[];
  /** What a LoRA adapter is merged into. */
  base?: Source;
}

export interface HubSource extends Listed {
  kind: "hub";
  commit: string;
}

export interface FolderSource extends Listed {
  kind: "folder";
  /** Where the files are, when `name` is not that folder. */
  folder?: string;
}

/** A model's files in a repository at one commit, or in a local folder at one moment. */
export type Source = HubSource | FolderSource;

const listedSchema = z.object({
  name: z.string(),
  files: z.array(z.object({ name: z.string(), bytes: z.number(), version: z.string() })),
  base: z.lazy(() => sourceSchema).optional(),
});
/** The type is written out above, because one that holds itself cannot be inferred. */
export const sourceSchema: z.ZodType<Source> = z.discriminatedUnion("kind", [
  listedSchema.extend({ kind: z.literal("hub"), commit: z.string() }),
  listedSchema.extend({ kind: z.literal("folder"), folder: z.string().optional() }),
]);

export const folderOf = (source: FolderSource): string => source.folder ?? source.name;

/** The source, then its base if it has one. */
export const withBase = (source: Source): Source[] => (source.base ? [source, source.base] : [source]);

export function sourceDigest({ files, base }: Source): string {
  return digestOf(base ? [files, base.files] : files);
}
