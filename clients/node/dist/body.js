"use strict";
// Reading a request's body for the limits that need it, so that the app can still read it too.
Object.defineProperty(exports, "__esModule", { value: true });
exports.BodyGoneError = exports.maxBodyBytes = void 0;
exports.hasBody = hasBody;
exports.readBody = readBody;
/** The largest body that Weir judges. */
exports.maxBodyBytes = 32 << 20;
/** The body was read before the middleware ran, and not kept. */
class BodyGoneError extends Error {
    constructor() {
        super("a limit needs the request's body, which was read and not kept; put the middleware before what reads it");
    }
}
exports.BodyGoneError = BodyGoneError;
function hasBody(request) {
    const length = request.headers["content-length"];
    if (request.headers["transfer-encoding"] !== undefined)
        return true;
    if (length !== undefined)
        return Number(length) > 0;
    return request.httpVersionMajor >= 2 && !request.stream.endAfterHeaders;
}
/** Returns the body of Node's request, or else what a parser has made of it. It is undefined if the caller hangs up. */
async function readBody(request, parsed) {
    if (!request.readableDidRead && !request.readableEnded) {
        const bytes = await peek(request);
        return bytes && { bytes };
    }
    const contentType = request.headers["content-type"] ?? "";
    if (parsed === undefined)
        throw new BodyGoneError();
    if (Buffer.isBuffer(parsed))
        return { bytes: parsed, contentType };
    if (typeof parsed === "string")
        return { bytes: Buffer.from(parsed), contentType };
    return { bytes: Buffer.from(JSON.stringify(parsed)), contentType: "application/json" };
}
/** Reads the whole body and puts it back, before the stream can tell anyone that it has ended. */
async function peek(request) {
    const empty = Buffer.alloc(0);
    if (request.destroyed)
        return undefined;
    if (request.complete && request.readableLength === 0)
        return empty;
    return new Promise((resolve) => {
        const finish = (bytes) => {
            request.off("readable", onReadable).off("end", onEnd).off("close", finish);
            // The stream takes a tick to notice that its listener has gone.
            process.nextTick(resolve, bytes);
        };
        const onEnd = () => {
            finish(empty);
        };
        const onReadable = () => {
            if (request.readableLength === 0) {
                onEnd();
                return;
            }
            // This returns nothing until the body has ended or is too large.
            const read = request.read(exports.maxBodyBytes + 1);
            if (read === null)
                return;
            const encoding = request.readableEncoding ?? undefined;
            request.unshift(read, encoding);
            finish(typeof read === "string" ? Buffer.from(read, encoding) : read);
        };
        request.on("readable", onReadable).on("end", onEnd).on("close", finish);
    });
}
