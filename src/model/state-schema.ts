/** Where a PostgreSQL state keeps its tables. No tenant may have it as its schema. */
export const STATE_SCHEMA = "tenant_cdc";
