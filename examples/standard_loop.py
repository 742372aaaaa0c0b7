"""A bundled controller in PettingZoo's loop. Use render_mode="human" for a window."""

from teamgp.envs import table_transport_v0
from teamgp.gp_agents import load_policy

env = table_transport_v0.parallel_env(render_mode="ansi")
policy = load_policy("transport")
observations, infos = env.reset(seed=0)
policy.reset(seed=0)
while env.agents:
    observations, rewards, terminations, truncations, infos = env.step(policy(observations))
print(env.render())
print("delivered" if infos["robot_0"]["is_success"] else "truncated")
