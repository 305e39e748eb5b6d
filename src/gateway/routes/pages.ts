import type { Gateway } from "../gateway.js";
import type { Route } from "./route.js";

export const PAGE_ROUTES: Route<Gateway | undefined>[] = [];
