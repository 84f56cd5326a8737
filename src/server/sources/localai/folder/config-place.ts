import { InvalidInput, PaddockError, toFailure } from "../../../../errors/errors.js";
import type { GrpcTargets } from "./grpc.js";
import type { YamlValue } from "./yaml.js";

export interface FolderPlace {
  path: string;
  /** A list of configs that lies elsewhere. */
  configFile?: string;
  grpcTargets?: GrpcTargets;
}

/** Where a config is, for its errors. */
export class ConfigPlace {
  constructor(
    readonly within: FolderPlace,
    readonly file: string,
    readonly lineOf: YamlValue["lineOf"],
    /** Hears of each file whose change would change the config. */
    readonly watch: (path: string) => void,
  ) {}

  get folder(): string {
    return this.within.path;
  }

  /** Puts the file and the line of the key at `path` before an error's message. */
  async at<T>(path: string[], work: () => T | Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const { code, message } = toFailure(error);
      const [problem] = error instanceof InvalidInput ? error.problems : [];
      const line = this.lineOf([...path, ...(problem?.field.split(".") ?? [])]);
      const key = path.length > 0 ? `, ${path.join(".")}` : "";
      const placed = `${this.file}, line ${line}${key}: ${message}`;
      throw new PaddockError(code === "invalid_request" ? "invalid_config" : code, placed);
    }
  }
}
