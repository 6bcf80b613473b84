export interface Answer {
    status: number;
    /** Names and values in turn, as they were sent. */
    rawHeaders: string[];
    body: Buffer;
}
/** Weir gave no answer: there was no connection, the time ran out, or a load balancer said so. */
export declare class DownError extends Error {
}
export declare class Connection {
    #private;
    constructor(address: string, token: string | undefined);
    /** Sends JSON once, and returns the answer whatever its status. */
    post(path: string, json: string, timeoutMs: number): Promise<Answer>;
    /** Explains an answer that is about the call, and not about the caller. */
    errorFor(path: string, answer: Answer): Error;
    close(): void;
}
