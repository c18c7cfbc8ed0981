/** Past these a message is quarantined at once. */
export const MAX_MESSAGE_BYTES: number = 16 * 1024 * 1024;
export const MAX_DEPTH: number = 64;
export const MAX_COLUMNS: number = 1600;
