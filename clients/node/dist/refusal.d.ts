import type { Header } from "./headers.js";
export interface Refusal {
    outcome: "refused";
    status: number;
    headers: Header[];
    body: Buffer;
}
export declare const unavailable: Refusal;
export declare const misconfigured: Refusal;
export declare const tooLarge: Refusal;
