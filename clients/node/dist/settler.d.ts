import { type Connection } from "./connection.js";
import type { Cost } from "./types.js";
export interface Settlement {
    receipt: string;
    status: number | undefined;
    cost?: Cost | undefined;
    usage?: object | undefined;
    headers?: Record<string, string> | undefined;
}
export declare class Settler {
    #private;
    constructor(connection: Connection, timeoutMs: number, report: (error: Error) => void);
    /** Starts a settlement. A failure goes to the error hook. */
    settle(settlement: Settlement, ip: string | undefined): void;
    /** A caller's next request waits for this, or it could be refused for the slot that its last one held. */
    earlier(ip: string | undefined): Promise<void> | undefined;
    /** Resolves when no settlement is in flight. */
    drain(): Promise<void>;
}
