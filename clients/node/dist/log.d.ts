/** Returns an error hook that writes each message at most once in 10 seconds, and few messages in all. */
export declare function quietLog(): (error: Error) => void;
