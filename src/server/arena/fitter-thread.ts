import { answerCalls } from "../../host/thread.js";
import { createFitter } from "./fitter.js";

answerCalls(createFitter());
