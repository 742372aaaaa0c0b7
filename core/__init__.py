"""The base layer: validation, files, random streams, threads and the compiler."""
