"""MAPPO in one file: robots share an actor, and a central critic also sees the world's state.

Needs torch, which the `rl` extra brings. `python examples/mappo.py --help` lists the options.
"""

import argparse
import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import nn

from teamgp.envs import table_transport_v0
from teamgp.experiments import evaluate

N_MOVES = 9


@dataclass(frozen=True)
class Config:
    level: str = "paper"  # in Python, also a list of levels
    seed: int = 0
    ticks: int = 4_000_000  # of training, summed over the worlds

    gru: bool = False  # memory
    ids: bool = True  # each robot observes its id, so that robots can take roles
    signals: bool = True  # without this, robots stay silent on a level that has signals
    view: int = 1  # above 1, robots also observe a square window of this radius
    cnn: bool = False  # encode that window with a convolution
    individual: bool = False  # train on each robot's individual reward, not the team's

    units: int = 64
    worlds: int = 512
    steps: int = 16  # of each world, between updates
    epochs: int = 2
    batches: int = 8
    learning_rate: float = 5e-3  # decays linearly to 0
    entropy: float = 0.02  # the weight of the entropy bonus, which also decays to 0
    gamma: float = 0.98
    gae_lambda: float = 0.8
    clip: float = 0.2

    @property
    def env_keywords(self):
        return {"level": self.level, "view": self.view}


def make_linear(inputs, outputs, gain=2**0.5):
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Agent(nn.Module):
    """Tensors are indexed by step, then by row, where the rows are each world's robots in turn."""

    def __init__(self, config, envs):
        super().__init__()
        self.config, units = config, config.units
        self.n_robots, inputs = envs.single_observation_space.shape
        self.level_has_signals = envs.settings.signals > 0
        self.action_sizes = [N_MOVES]
        if self.level_has_signals and config.signals:
            self.action_sizes.append(envs.settings.signals + 1)
        if config.cnn:
            if config.view < 2:
                raise ValueError("the CNN reads the window, so it needs a view of 2 or more")
            self.window, self.window_size = (
                envs.settings.observation_layout["window"],
                2 * config.view + 1,
            )
            self.convolution = nn.Conv2d(2, 8, 3, stride=2)
            inputs = self.window.start + 8 * config.view**2
        self.input_layer = make_linear(inputs + self.n_robots * config.ids, units)
        self.hidden_layer = make_linear(units, units)
        self.gru = nn.GRUCell(units, units) if config.gru else None
        self.actor = make_linear(units, sum(self.action_sizes), gain=0.01)
        self.critic = nn.Sequential(
            make_linear(units + envs.single_state_space.shape[0], units),
            nn.ReLU(),
            make_linear(units, 1, 1),
        )
        self.robot_value_head = make_linear(units, 1, gain=0.01) if config.individual else None

    def compute_features(self, observations, robots, memory, starts):
        """Return the actor's hidden features, and the GRU's state after the last step."""
        steps, rows, _ = observations.shape
        x = observations.flatten(0, 1)
        if self.config.cnn:
            window = x[:, self.window].reshape(-1, 2, self.window_size, self.window_size)
            maps = self.convolution(window.contiguous(memory_format=torch.channels_last))
            x = torch.cat([x[:, : self.window.start], maps.relu().flatten(1)], dim=1)
        if self.config.ids:
            x = torch.cat([x, torch.eye(self.n_robots)[robots].repeat(steps, 1)], dim=1)
        x = self.hidden_layer(self.input_layer(x).relu_()).relu_().unflatten(0, (steps, rows))
        if self.gru is None:
            return x, memory
        memories = []
        for step_features, start in zip(x, starts, strict=True):
            memory = self.gru(step_features, memory * ~start[:, None])
            memories.append(memory)
        return x + torch.stack(memories), memory

    def compute_log_probabilities(self, features):
        """Return a (choices, samples) tensor for the move, and one for the signal.

        With the samples last, softmax runs over long contiguous rows, which is much faster.
        """
        logits = torch.addmm(self.actor.bias[:, None], self.actor.weight, features.flatten(0, 1).T)
        return [part.log_softmax(dim=0) for part in logits.split(self.action_sizes)]

    def compute_values(self, features, states):
        """Return, by step and world, one value for the team or one for each robot."""
        features = features.unflatten(1, (-1, self.n_robots))
        value = self.critic(torch.cat([features.mean(dim=2), states], dim=2))
        return (
            value + self.robot_value_head(features).squeeze(3) if self.robot_value_head else value
        )

    def select_actions(self, features, greedy=False):
        """Return actions as (parts, samples), and each sample's log-probability."""
        actions, action_log_p = [], 0
        for log_p in self.compute_log_probabilities(features):
            if greedy:
                action = log_p.argmax(dim=0)
            else:
                action = (log_p[:-1].exp().cumsum(dim=0) < torch.rand(log_p.shape[1])).sum(dim=0)
            actions.append(action)
            action_log_p = action_log_p + log_p.gather(0, action[None])[0]
        return torch.stack(actions), action_log_p

    def to_env_actions(self, actions):
        """Return a move for each row, or a move and a signal."""
        if not self.level_has_signals:
            return actions[0].numpy()
        no_signals = np.zeros(actions.shape[1], np.int64)
        return np.column_stack([actions[0], actions[1] if self.config.signals else no_signals])

    @torch.inference_mode()
    def predict(self, observation, state, episode_start, deterministic, robots):
        """The batched call that `evaluate` and `watch` make. The state is the GRU's memory."""
        memory = torch.zeros(len(observation), self.config.units) if state is None else state
        inputs, starts = torch.as_tensor(observation)[None], torch.as_tensor(episode_start)[None]
        features, memory = self.compute_features(inputs, torch.as_tensor(robots), memory, starts)
        return self.to_env_actions(self.select_actions(features, deterministic)[0]), memory


class Trainer:
    def __init__(self, config):
        torch.set_num_threads(1)  # more threads slow down a network this small
        torch.manual_seed(config.seed)
        self.config = config
        self.envs = table_transport_v0.vector_env(
            config.worlds,
            autoreset_mode="SameStep",
            state="compact",
            reward="individual" if config.individual else "dense",
            **config.env_keywords,
        )
        self.agent = Agent(config, self.envs)
        self.optimizer = torch.optim.Adam(self.agent.parameters(), eps=1e-5, fused=True)
        self.robots = torch.arange(self.agent.n_robots).repeat(config.worlds)
        self.memory = torch.zeros(len(self.robots), config.units)
        self.observations, self.infos = self.envs.reset(seed=config.seed)
        self.starts = np.ones(config.worlds, bool)
        self.buffers = {}
        self.ticks = self.episodes = self.deliveries = 0

    def store_step(self, step, **tensors):
        """Write to buffers that every update reuses, which avoids page faults."""
        for name, tensor in tensors.items():
            if name not in self.buffers:
                self.buffers[name] = tensor.new_empty(self.config.steps + 1, *tensor.shape)
            self.buffers[name][step] = tensor

    @torch.no_grad()
    def collect_rollout(self):
        """Play `config.steps` steps in every world. Each tensor is indexed by step and world."""
        config, agent = self.config, self.agent
        for step in range(config.steps + 1):  # the last step only bootstraps the value
            inputs = torch.from_numpy(self.observations)
            starts = torch.from_numpy(self.starts.repeat(agent.n_robots))
            features, memory = agent.compute_features(
                inputs.flatten(0, 1)[None], self.robots, self.memory, starts[None]
            )
            self.store_step(step, features=features[0], states=torch.from_numpy(self.envs.state()))
            if step == config.steps:
                break
            # In a list of levels, a world may have fewer robots than rows.
            agent_mask = self.infos.get("agent_mask", np.ones((config.worlds, 1), bool))
            actions, log_p = agent.select_actions(features)
            outcome = self.envs.step(
                agent.to_env_actions(actions).reshape(self.envs.action_space.shape)
            )
            self.observations, rewards, delivered, truncated, self.infos = outcome
            self.memory, self.starts = memory, delivered | truncated
            self.episodes += self.starts.sum()
            self.deliveries += delivered.sum()
            self.store_step(
                step,
                observations=inputs,
                agent_mask=torch.from_numpy(agent_mask),
                starts=starts.view(config.worlds, -1),
                actions=actions.T.unflatten(0, (config.worlds, -1)),
                log_p=log_p.view(config.worlds, -1),
                rewards=torch.from_numpy(rewards).float().view(config.worlds, -1),
                # The state includes the tick, so truncation is treated as termination.
                continues=torch.from_numpy(~self.starts[:, None]),
            )
        self.ticks += config.steps * config.worlds
        values = agent.compute_values(self.buffers["features"], self.buffers["states"])
        rollout = {name: buffer[:-1] for name, buffer in self.buffers.items() if name != "features"}
        advantages = self.compute_advantages(
            rollout.pop("rewards"), values, rollout.pop("continues")
        )
        normalized = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        rollout["advantages"] = normalized * rollout.pop("agent_mask")
        return rollout | {"returns": advantages + values[:-1]}

    def compute_advantages(self, rewards, values, continues):
        """Generalised advantage estimation."""
        discounts = self.config.gamma * continues
        advantages = rewards + discounts * values[1:] - values[:-1]
        for step in reversed(range(len(rewards) - 1)):
            advantages[step] += self.config.gae_lambda * discounts[step] * advantages[step + 1]
        return advantages

    def compute_loss(self, batch, memory, entropy_bonus):
        config, agent = self.config, self.agent
        inputs, starts = batch["observations"].flatten(1, 2), batch["starts"].flatten(1)
        features, _ = agent.compute_features(inputs, self.robots[: len(memory)], memory, starts)
        log_p = entropy = 0
        actions = batch["actions"].flatten(0, 2).T
        for part, action in zip(agent.compute_log_probabilities(features), actions, strict=True):
            log_p = log_p + part.gather(0, action[None])[0]
            entropy = entropy - torch.dot(part.exp().ravel(), part.ravel()) / len(action)
        ratio = (log_p.view_as(batch["log_p"]) - batch["log_p"]).exp()
        clipped, advantages = ratio.clamp(1 - config.clip, 1 + config.clip), batch["advantages"]
        surrogate = torch.min(ratio * advantages, clipped * advantages).mean()
        value_loss = nn.functional.mse_loss(
            agent.compute_values(features, batch["states"]), batch["returns"]
        )
        return 0.5 * value_loss - surrogate - entropy_bonus * entropy

    def update(self):
        """Collect a rollout and train on it. A batch holds whole worlds, in step order."""
        config = self.config
        remaining_fraction = max(0, 1 - self.ticks / config.ticks)
        self.optimizer.param_groups[0]["lr"] = config.learning_rate * remaining_fraction
        memory = self.memory.unflatten(0, (config.worlds, -1))
        rollout = self.collect_rollout()
        for _ in range(config.epochs):
            for worlds in torch.randperm(config.worlds).chunk(config.batches):
                batch = {name: tensor.index_select(1, worlds) for name, tensor in rollout.items()}
                self.optimizer.zero_grad()
                self.compute_loss(
                    batch, memory[worlds].flatten(0, 1), config.entropy * remaining_fraction
                ).backward()
                nn.utils.clip_grad_norm_(self.agent.parameters(), 0.5, foreach=True)
                self.optimizer.step()


def train(config, on_update=None):
    """Return the trained agent. `on_update(trainer)` is called after each update."""
    trainer = Trainer(config)
    while trainer.ticks < config.ticks:
        trainer.update()
        if on_update:
            on_update(trainer)
    return trainer.agent


def print_progress(trainer):
    if trainer.episodes >= 5000:
        print(f"{trainer.ticks:,} ticks: {trainer.deliveries / trainer.episodes:.0%} delivered")
        trainer.episodes = trainer.deliveries = 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for field in fields(Config):
        options = (
            {"action": argparse.BooleanOptionalAction}
            if field.type is bool
            else {"type": field.type}
        )
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(
            flag, default=field.default, help=f"{field.default} by default", **options
        )
    parser.add_argument("--episodes", type=int, help="test worlds; 1,000 by default")
    parser.add_argument("--json", type=Path, help="write the scores here, for `teamgp report`")
    parser.add_argument(
        "--checkpoints", type=int, default=1, help="the number of evaluations, evenly spaced"
    )
    arguments = vars(parser.parse_args())
    episodes, path, checkpoint_count = map(arguments.pop, ["episodes", "json", "checkpoints"])
    if checkpoint_count < 1:
        parser.error("--checkpoints must be at least 1")
    config, summaries = Config(**arguments), []

    def evaluate_checkpoint(trainer):
        print_progress(trainer)
        if trainer.ticks * checkpoint_count < config.ticks * (len(summaries) + 1):
            return
        training = {"training_steps": trainer.ticks, "training_seed": config.seed}
        result = evaluate(
            trainer.agent, name="MAPPO", episodes=episodes, **training, **config.env_keywords
        )
        print(result)
        summaries.append(result.summary())
        if path:
            content = summaries if checkpoint_count > 1 else summaries[0]
            path.write_text(json.dumps(content, indent=2), encoding="utf-8")

    train(config, evaluate_checkpoint)
