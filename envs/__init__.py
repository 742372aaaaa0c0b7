"""The environments. Importing this package registers them with Gymnasium and PettingZoo."""

import gymnasium
import pettingzoo

pettingzoo.register(
    "parallel", "teamgp/table_transport-v0", f"{__name__}.table_transport_v0:parallel_env"
)
pettingzoo.register("aec", "teamgp/table_transport-v0", f"{__name__}.table_transport_v0:env")
gymnasium.register(
    "teamgp/TableTransport-v0",
    entry_point=f"{__name__}.transport.interfaces.joint:JointTransportEnv",
    vector_entry_point=f"{__name__}.transport.interfaces.vector:TransportVectorEnv",
)
gymnasium.register(
    "teamgp/SinRegression-v0",
    entry_point=f"{__name__}.sin_regression_v0:SinRegressionEnv",
    vector_entry_point=f"{__name__}.sin_regression_v0:SinRegressionVectorEnv",
)
