import type { Visit } from "../model/task.js";
import { cascade, endCascade } from "./cascade.js";
import { eraseBeneath, eraseEarlierValues } from "./erase-values.js";
import { partLives } from "./lives.js";
import type { Row } from "./row.js";
import { settle } from "./settle.js";
import type { Window } from "./window.js";

/** Does to one child what a change of its parent asks for, and passes that on to the child's own children. */
export function visitChild(window: Window, child: Row, visit: Visit): void {
  switch (visit.kind) {
    case "settle":
      // A row with a store of its own, and all beneath it, do not depend on its parent.
      if (child.link.kind !== "parent") return;
      settle(window, child, visit.stores);
      window.visits.children(child, visit);
      break;
    case "part_lives":
      partLives(window, child, window.rows.get(visit.former));
      break;
    case "cascade":
      cascade(window, child, visit.deleted, visit.final);
      break;
    case "erase":
      eraseEarlierValues(window, child, visit);
      eraseBeneath(window, child, visit);
      break;
    case "restore":
    case "forget":
      endCascade(window, child, visit);
      break;
  }
}
