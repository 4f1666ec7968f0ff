import { drawButtons } from "./actions.js";
import { $ } from "./dom.js";
import { setThreshold } from "./editing.js";
import { drawMessages } from "./messages.js";
import { drawPanel } from "./panel.js";
import { onRedraw } from "./state.js";
import { keepUp } from "./status.js";
import { drawStrip } from "./strip.js";
import { drawView } from "./view.js";

$("threshold").oninput = ({ target }) => setThreshold(target.valueAsNumber);
onRedraw(drawMessages, drawView, drawStrip, drawPanel, drawButtons);
keepUp();
