"""All that only a store which several processes share needs."""
