"""The parts of table transport. Users import `teamgp.envs.table_transport_v0`."""
