import { condaPrograms } from "../../bench/programs.js";

export const otherEngines = () =>
  condaPrograms("engines", [
    "python=3.12",
    "pytorch-cpu",
    "transformers",
    "diffusers",
    "grpcio",
    "grpcio-tools",
    "llama.cpp=*=cpu*",
  ]);
