import { createRoot } from "react-dom/client";
import { App } from "./app.js";
import "./styles/base.css";
import "./styles/components.css";
import "./styles/charts.css";
import "./styles/leaderboard.css";
import "./styles/submissions.css";
import "./styles/conversations.css";
import "./styles/system.css";

createRoot(document.getElementById("root") as HTMLElement).render(<App />);
