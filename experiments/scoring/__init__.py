"""The evaluation protocol: scoring policies, and comparing and reporting the results."""
