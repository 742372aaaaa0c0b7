"""Playing episodes of users' envs: here, in worker processes or on a cluster."""
