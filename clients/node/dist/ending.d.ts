import type { ServerResponse } from "node:http";
/** Follows one response. It calls back once, with the status unless the caller hung up before that was sent. */
export declare class Ending {
    #private;
    /** Whether the caller has hung up. */
    gone: boolean;
    /** There is no response if the app is called without a server, as in a test. */
    constructor(response: ServerResponse | undefined);
    /** Calls onEnd when the request ends, and onHangUp if the handler outlasts its caller. */
    follow(withinMs: number, onEnd: (status: number | undefined) => void, onHangUp: () => void): void;
    /** Resolves after a leaky bucket's delay, or as soon as the caller hangs up. */
    sleep(ms: number): Promise<void>;
    /** Notes that the handler has returned its response, for a framework that can tell. */
    returned(status: number | undefined): void;
    /** Ends the request now, unless it has ended. */
    end(): void;
}
