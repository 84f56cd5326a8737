import { verdictContract } from "../support/verdicts.js";

verdictContract(() => ({}));
