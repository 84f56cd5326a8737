import { LRUCache } from "lru-cache";
import { z } from "zod";
import { conflict, listSome, notFound, PaddockError, toFailure } from "../../../../errors/errors.js";
import type { HubAccess } from "../../../../hub/repository.js";
import { shownUri } from "../../../../input/secrets.js";
import { isRecord } from "../../../../input/text.js";
import type { Database } from "../../../db/schema.js";
import { readValues, writeValues } from "../../../db/settings-table.js";
import { invalidConfig, parseYaml } from "../folder/yaml.js";
import { readUri } from "./remote.js";
import { urlOf } from "./uri.js";

const MAX_GALLERIES = 64;
/** A large index takes seconds to parse, so it is kept. A small one is someone's own, whose edits should show at once. */
const KEPT_FROM_CHARS = 100_000;
const KEPT_MS = 10 * 60_000;

const GALLERY_NAME = /^[^@/\\]{1,100}$/;
export const gallerySchema = z.object({
  name: z.string().trim().regex(GALLERY_NAME, "must be up to 100 characters, with no @ or slash"),
  url: z.string().trim().max(2000),
  mirrors: z.array(z.string().max(2000)).max(8).nullish(),
});
export type Gallery = z.infer<typeof gallerySchema>;

export const DEFAULT_GALLERIES: Gallery[] = [
  {
    name: "localai",
    url: "https://index.localai.io/models",
    mirrors: ["github:mudler/LocalAI/gallery/index.yaml@master"],
  },
];

/** As the index has it. Its other keys are checked when it is installed, so that one bad entry spoils no other. */
type GalleryEntry = Record<string, unknown> & { name: string; gallery: Gallery };

/** The indexes that models are installed from. None is fetched until it is needed. */
export class Galleries {
  private readonly indexes = new LRUCache<string, Record<string, unknown>[]>({ max: MAX_GALLERIES, ttl: KEPT_MS });

  constructor(private readonly services: { db: Database; hub: HubAccess; given: Gallery[] }) {}

  async list(): Promise<Gallery[]> {
    const changes = await readValues(this.services.db, "galleries", () => gallerySchema.nullable());
    const given = this.services.given.map((gallery) => [gallery.name, gallery] as const);
    const all = new Map([...given, ...Object.entries(changes)]);
    return [...all.values()].filter((gallery) => gallery !== null);
  }

  async add(gallery: Gallery): Promise<void> {
    urlOf(gallery.url, this.services.hub);
    const galleries = await this.list();
    const taken = (what: string): Error => conflict(`There is already ${what}. Remove it first.`);
    if (galleries.length >= MAX_GALLERIES) throw taken(`${MAX_GALLERIES} galleries, which is the limit`);
    if (galleries.some(({ name }) => name === gallery.name)) throw taken(`a gallery named ${gallery.name}`);
    await writeValues(this.services.db, "galleries", { [gallery.name]: gallery });
  }

  async remove(name: string): Promise<void> {
    await writeValues(this.services.db, "galleries", { [(await this.require(name)).name]: null });
  }

  /** It throws only if no gallery can be read; `onFailure` hears of each that cannot. */
  async available(signal: AbortSignal, onFailure?: (error: unknown) => void, only?: string): Promise<GalleryEntry[]> {
    const galleries = only === undefined ? await this.list() : [await this.require(only)];
    const results = await Promise.allSettled(galleries.map((gallery) => this.entriesOf(gallery, signal)));
    const failures = results.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
    if (failures.length > 0 && failures.length === results.length) throw failures[0];
    failures.forEach((error) => onFailure?.(error));
    return results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
  }

  /** `id` is `gallery@name`, or a name in the first gallery that has it. */
  async find(id: string, signal: AbortSignal): Promise<GalleryEntry> {
    const [name = "", gallery] = id.split("@", 2).reverse();
    let unread = "";
    const entries = await this.available(signal, (error) => (unread += ` ${toFailure(error).message}`), gallery);
    const entry = entries.find((each) => each.name.toLowerCase() === name.toLowerCase());
    if (entry) return entry;
    const start = name.toLowerCase().slice(0, 8);
    const near = entries.map((each) => each.name).filter((each) => each.toLowerCase().includes(start));
    const hint =
      near.length > 0 ? `Similar ones: ${listSome(near)}.` : `"paddock models list --available" shows what there is.`;
    throw new PaddockError("model_not_found", `No gallery has a model named ${name.slice(0, 200)}. ${hint}${unread}`);
  }

  private async require(name: string): Promise<Gallery> {
    const galleries = await this.list();
    const gallery = galleries.find((each) => each.name === name);
    if (gallery) return gallery;
    const names = listSome(galleries.map((each) => each.name)) || "none";
    throw notFound(`There is no gallery named ${name.slice(0, 100)}. Galleries: ${names}.`);
  }

  private async entriesOf(gallery: Gallery, signal: AbortSignal): Promise<GalleryEntry[]> {
    const errors: unknown[] = [];
    for (const url of [gallery.url, ...(gallery.mirrors ?? [])]) {
      try {
        const index = this.indexes.get(url) ?? (await this.read(url, signal));
        return index.map((entry) => ({ ...entry, name: String(entry.name), gallery }));
      } catch (error) {
        errors.push(error);
      }
    }
    throw errors[0];
  }

  private async read(url: string, signal: AbortSignal): Promise<Record<string, unknown>[]> {
    const text = await readUri(url, { hub: this.services.hub, signal });
    const list = parseYaml(text, shownUri(url))[0]?.value ?? [];
    if (!Array.isArray(list)) {
      throw invalidConfig(`${shownUri(url)} is not a list of models. Give a gallery's index.`);
    }
    const index = list.filter(isRecord).filter(({ name }) => name != null);
    if (text.length > KEPT_FROM_CHARS) this.indexes.set(url, index);
    return index;
  }
}
