import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { type Body } from "./body.js";
import { Ending } from "./ending.js";
import { type Header } from "./headers.js";
import { type Refusal } from "./refusal.js";
import type { Admission, Options } from "./types.js";
/** A request and its response, as a framework sees them. */
export interface Exchange {
    method: string;
    path: string;
    host: string | undefined;
    ip: string | undefined;
    headers: IncomingHttpHeaders;
    hasBody: boolean;
    /** Is called only if a limit needs the body. It returns undefined if the caller hangs up. */
    readBody: () => Promise<Body | undefined>;
    response: ServerResponse | undefined;
    responseHeader: (name: string) => number | string | string[] | null | undefined;
}
export interface Admitted {
    outcome: "admitted";
    admission: Admission;
    headers: Header[];
    ending: Ending;
}
/** The caller hung up before the handler's turn, so the handler is not run. */
declare const gone: {
    readonly outcome: "gone";
};
export type Verdict = Admitted | Refusal | typeof gone;
export declare class Client<Request extends object> {
    #private;
    constructor(options: Options<Request>);
    /** Reports whether the request has passed already, as when two routers share one middleware. */
    hasAdmitted(request: Request): boolean;
    /** Asks Weir about a request. If it is admitted, it is settled when it ends. */
    decide(request: Request, exchange: Exchange): Promise<Verdict>;
    close(): Promise<void>;
}
export {};
