"""Many hosts: runs are submitted to DBOS queues, and workers measure them on their phones."""
