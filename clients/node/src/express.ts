/**
 * Weir for Express 4 and 5.
 *
 *     app.use(weir());
 *     app.get("/", (req, res) => res.send(`Hello, ${req.weir.tenant}`));
 */

import type { Request, RequestHandler, Response } from "express";

import { hasBody, readBody } from "./body.js";
import { Client } from "./client.js";
import { setHeaders } from "./headers.js";
import type { Admission, Closable, Options } from "./types.js";

export type { Admission, Attributes, Cost, Limit } from "./types.js";

export type WeirOptions = Options<Request>;

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- this is how Express's types are extended
  namespace Express {
    interface Request {
      /** Is there once Weir's middleware has run. */
      weir: Admission;
    }
  }
}

/** Returns a middleware that asks Weir about each request. The caller's address follows `trust proxy`. */
export function weir(options: WeirOptions = {}): RequestHandler & Closable {
  const client = new Client(options);

  async function admit(req: Request, res: Response): Promise<boolean> {
    if (client.hasAdmitted(req)) return true;
    const verdict = await client.decide(req, {
      method: req.method,
      path: routedPath(req.originalUrl),
      host: req.hostname,
      ip: req.ip,
      headers: req.headers,
      hasBody: hasBody(req),
      readBody: () => readBody(req, req.body),
      response: res,
      responseHeader: (name) => res.getHeader(name),
    });
    if (verdict.outcome === "gone") return false;
    setHeaders(res, verdict.headers);
    if (verdict.outcome === "refused") {
      res.statusCode = verdict.status;
      res.end(verdict.body);
      req.resume(); // Node discards only a body that nobody has begun to read
      return false;
    }
    req.weir = verdict.admission;
    return true;
  }

  // Express 4 does not look at a promise.
  const middleware: RequestHandler = (req, res, next) => {
    admit(req, res).then((admitted) => {
      if (admitted) next();
    }, next);
  };
  return Object.assign(middleware, { close: () => client.close() });
}

/** In a target that has one of these characters, Express routes a backslash as a slash. Weir must see that route. */
function routedPath(target: string): string {
  return /[#\s]/.test(target) ? target.replace(/^[^?]*/, (path) => path.replaceAll("\\", "/")) : target;
}
