"""Moving results into and out of the database: import, export and prune."""
