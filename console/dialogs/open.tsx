import type { VNode } from "preact";
import type { DialogRequest } from "../address.js";
import { DiscardDialog, IgnoreDialog } from "./held.js";
import { MapDialog } from "./map.js";
import { RebuildDialog, RegisterDialog, SwitchDialog } from "./tenant.js";

export function OpenDialog({ request }: { readonly request: DialogRequest }): VNode {
  switch (request.kind) {
    case "map":
      return <MapDialog store={request.store} />;
    case "ignore":
      return <IgnoreDialog store={request.store} />;
    case "discard":
      return <DiscardDialog {...request} />;
    case "pause":
    case "resume":
      return <SwitchDialog tenant={request.tenant} action={request.kind} />;
    case "rebuild":
      return <RebuildDialog tenant={request.tenant} />;
    case "register":
      return <RegisterDialog tenant={request.tenant} />;
  }
}
